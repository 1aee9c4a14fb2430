#!/usr/bin/env bash
# Installs the Python package from this repository's last commit, and then as a wheel, each into a fresh environment
# outside the checkout. Each must generate text and serve. CMAKE_ARGS shortens the build, as in
#
#     CMAKE_ARGS='-DTGRAPH_CUDA=OFF -DTGRAPH_ARCHITECTURES=llama' tools/check_wheel.sh
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
model=HuggingFaceTB/SmolLM2-135M-Instruct
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

check() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --cache-dir "$work/cache" "$2"
  "$1/bin/python" -B - "$1/bin/tgraph" "$model" "$root/benchmarks" <<'PYTHON'
import sys, tgraph
command, model, benchmarks = sys.argv[1:]
sys.path.append(benchmarks)
from loopback import Server
chat = [{"role": "user", "content": "What is the capital of Germany?"}]
assert "Berlin" in tgraph.load(model).chat(chat).text
with Server(command, model) as server:
    assert "Berlin" in server.text("/v1/chat/completions", {"messages": chat, "temperature": 0})
PYTHON
  echo "ok: $2"
}

check from_git "git+file://$root@$(git -C "$root" rev-parse HEAD)"
check from_wheel "$(find cache -name 'tgraph-*.whl')" # pip keeps what it builds from a commit.
