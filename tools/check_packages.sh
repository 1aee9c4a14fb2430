#!/usr/bin/env bash
# Builds an outside project against tgraph in each of four ways, for the CPU, and has it generate text.
#
#     tools/check_packages.sh
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# A repository of the files as they are now, committed or not.
mkdir repository
git -C "$root" ls-files -z --cached --others --exclude-standard |
  tar -c -C "$root" --null --ignore-failed-read -T - | tar -x -C repository
git -C repository init -q -b main
git -C repository add -A
git -C repository -c user.name=test -c user.email=test@example.invalid commit -q -m Snapshot

cp -r "$root/tests/package" project
cp "$root"/examples/{chat,parallel_layer}.cpp project
PYTHONPATH=$root/tests/cli python3 -B -c \
  'import pathlib, tiny_model; tiny_model.write(pathlib.Path("tiny.gguf"), {"llama.context_length": 64})'

quietly() { "$@" >log 2>&1 || { cat log && false; }; }
small=(-DCMAKE_BUILD_TYPE=None -DTGRAPH_CUDA=OFF -DTGRAPH_ARCHITECTURES=llama -DTGRAPH_FORMATS=f32
  -DTGRAPH_FORMAT_HEADER="$root/tests/extensions/own_formats.hpp" -DCMAKE_PREFIX_PATH="$root/.deps/usr")

# try NAME BUILD OPTION...
try() {
  quietly cmake -S project -B "$2" "${@:3}"
  quietly cmake --build "$2" --parallel "$(nproc)"
  "$2/parallel_layer" | grep "the first logit" >/dev/null
  answer=$(echo hi | "$2/chat" tiny.gguf)
  [[ $answer =~ [a-z]{3} ]]
  echo "ok: $1"
}

try FetchContent embedded "${small[@]}" -DMETHOD=FetchContent -DREPOSITORY="file://$work/repository"
try add_subdirectory embedded -DMETHOD=add_subdirectory -DSOURCE="$work/embedded/_deps/tgraph-src"

quietly cmake -S repository -B library "${small[@]}" -DTGRAPH_BUILD_{TESTS,EXAMPLES,GRAMMAR,C_API}=OFF
quietly cmake --build library --parallel "$(nproc)"
quietly cmake --install library --prefix "$work/prefix"
quietly cpack --config library/CPackConfig.cmake
rm -rf library repository
try find_package installed -DMETHOD=find_package -DCMAKE_PREFIX_PATH="$work/prefix"

rm -rf prefix
mkdir "with a space"
tar -x -f tgraph-*.tar.gz -C "with a space" --strip-components=1
try "a CPack archive" unpacked -DMETHOD=find_package -DCMAKE_PREFIX_PATH="$work/with a space"
