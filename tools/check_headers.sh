#!/usr/bin/env bash
# Compiles each header that the manual or an example names alone, and then all headers in two files of one program, with
# warnings as errors: .hpp with g++ (together also with clang++-22), and .cuh with nvcc. With --all, every header is
# compiled alone. It needs .deps/, the CUDA Toolkit, NCCL and Open MPI.
#
#     tools/check_headers.sh [--all]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

toolkit=$(dirname "$(dirname "$(readlink -f "$(command -v nvcc)")")")
common=(-std=c++20 -Iinclude -isystem .deps/usr/include)
host=("${common[@]}" -Wall -Wextra -Wpedantic -Werror -isystem "$toolkit/include" -DOMPI_SKIP_MPICXX)
for folder in $(mpicxx --showme:incdirs); do host+=(-isystem "$folder"); done
device=("${common[@]}" -arch=sm_80 -Werror all-warnings -Xcompiler=-Wall,-Wextra,-Werror)

while read -r header; do
  case $header in *.hpp) kind=cpp ;; *) kind=cu ;; esac
  echo "#include <$header>" >>"$work/first.$kind"
  if [[ ${1:-} == --all ]] || grep -qrF "$header" README.md docs examples; then
    echo "#include <$header>" >"$work/alone_${header//\//_}.$kind"
  fi
done < <(find include -name '*.hpp' -printf '%P\n' -o -name '*.cuh' -printf '%P\n')
for kind in cpp cu; do { cat "$work/first.$kind" && echo 'int main() {}'; } >"$work/second.$kind"; done

each() { printf '%s\n' "$work"/alone_*."$1" | xargs -P "$(nproc)" -I {} "${@:2}"; }
together() {
  printf '%s\n' "$work"/{first,second}."$1" | xargs -P 2 -I {} "${@:2}" -c {} -o {}.o
  "${@:2}" "$work"/{first,second}."$1".o -o "$work/program"
}
each cpp g++ "${host[@]}" -fsyntax-only {}
for compiler in g++ clang++-22; do together cpp "$compiler" "${host[@]}"; done
each cu nvcc "${device[@]}" -DTGRAPH_WITH_RUNTIME --ptx -fdevice-syntax-only {} -o {}.ptx
together cu nvcc "${device[@]}"
echo "ok: the headers"
