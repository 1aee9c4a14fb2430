#!/usr/bin/env bash
# Builds the fuzzers with clang++-22 and runs each for a while. Inputs and findings stay in build-fuzz/.
#
#     tools/fuzz.sh [SECONDS [gguf|safetensors|quantised|adapter|config|tokenizer|jinja|sequence|reply|request|hub_listing...]]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
seconds=${1:-600}
names=("${@:2}")
[[ ${#names[@]} -gt 0 ]] || names=(gguf safetensors quantised adapter config tokenizer jinja sequence reply request hub_listing)

cmake --workflow --preset fuzz
python3 -B tests/fuzz/write_seeds.py build-fuzz/inputs
export TGRAPH_FUZZ_FOLDER=build-fuzz/inputs/folder
for name in "${names[@]}"; do
  "build-fuzz/bin/fuzz_$name" "build-fuzz/inputs/$name" -max_total_time="$seconds" -timeout=10 \
    -artifact_prefix="build-fuzz/$name-" -print_final_stats=1
done
