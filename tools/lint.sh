#!/usr/bin/env bash
# Checks formatting and runs the linters, on the given files or on all that git tracks. It needs .deps/ and CMake, but no build.
# Tools: clang-format-22, clang-tidy-22 (older ones cannot parse CUDA 13), ruff and mypy.
#
#     tools/lint.sh [FILE...]
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

files=("$@")
[[ $# -gt 0 ]] || mapfile -t files < <(git ls-files)
status=0

# check WANTED UNWANTED COMMAND... passes the files whose paths match only the first pattern to `xargs COMMAND`.
check() {
  printf '%s\n' "${files[@]}" | awk -v wanted="$1" -v unwanted="$2" '$0 ~ wanted && $0 !~ unwanted' |
    xargs -r -d '\n' "${@:3}" || status=1
}

check '[.](h|c|hpp|ipp|cpp|cuh|cu)$' '^$' clang-format-22 --dry-run --Werror
check '[.]pyi?$' '^$' ruff check --quiet
check '[.]pyi?$' '^$' ruff format --check --quiet
check '[.]pyi?$' '^tests/' mypy --no-error-summary

# nvcc's command lines mean nothing to clang, so the flags are given here and not taken from a build.
flags=(-std=c++20 -Iinclude -Isrc -Iapps/tgraph -Ibindings -Itests '-DTGRAPH_VERSION=""' -DTGRAPH_WITH_{RUNTIME,GRAMMAR,HUB,SERVER})
for folder in .deps/usr/include{,/*-linux-gnu} .deps/src/{cpp-httplib,wgpu/wgpu/resources,isocline/include,xgrammar/{include,cpp,3rdparty/{dlpack/include,picojson}}}; do
  flags+=(-isystem "$folder")
done
# The oracle's program needs llama.cpp's headers.
check '[.]c$' '^tests/oracle/' -I {} clang-tidy-22 --quiet {} -- -Iinclude
tidy() { check "$1" "$2" -P "$(nproc)" -I {} clang-tidy-22 --quiet {} -- "${flags[@]}" "${@:3}"; }

# CMake writes the chat page's header, and the stock models' files. Those of one group instantiate every family of stages.
generated=$(mktemp -d "$PWD/build-lint.XXXXXX")
trap 'rm -rf "$generated"' EXIT
if [[ "${files[*]}" =~ src/models/|bindings/python/|http_server ]]; then
  cmake -B "$generated" -DTGRAPH_BUILD_TESTS=OFF -DTGRAPH_BUILD_EXAMPLES=OFF -DTGRAPH_BUILD_COMMAND=ON \
    -DTGRAPH_ARCHITECTURES=qwen35moe >/dev/null
  flags+=(-I"$generated/stock" -I"$generated/apps/tgraph/page")
  [[ "${files[*]}" != *src/models/* ]] || files+=("$generated"/stock/qwen35moe.c*)
fi

# As in the build, these folders' files are read as one, since most of the time goes to their headers.
if [[ $# == 0 ]]; then
  for folder in apps/tgraph src/{grammar,hub,io,jinja,text,webgpu} tests/{io,memory,models,plan,runtime,text,webgpu}; do
    joined=$generated/${folder/\//_}.cpp
    git ls-files "$folder/*.cpp" | sed "s|.*|#include \"$PWD/&\"  // NOLINT(bugprone-suspicious-include)|" >"$joined"
    mapfile -t files < <(echo "$joined" && printf '%s\n' "${files[@]}" | grep -v "^$folder/.*[.]cpp$")
  done
fi

left_out=tests/compile_fail/
if nanobind=$(python3 -m nanobind --include_dir 2>/dev/null); then
  flags+=(-isystem "$nanobind" -isystem "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')")
else
  echo "lint.sh: Python has no nanobind, so clang-tidy leaves the Python module out" >&2
  left_out+='|bindings/python/module'
fi
if command -v mpicxx >/dev/null; then
  for folder in $(mpicxx --showme:incdirs); do flags+=(-isystem "$folder" -DOMPI_SKIP_MPICXX); done
else
  echo "lint.sh: mpicxx is not on the PATH, so clang-tidy leaves the MPI code out" >&2
  left_out+='|tests/mpi/|examples/several_hosts'
fi

if nvcc=$(command -v nvcc); then
  toolkit=$(dirname "$(dirname "$(readlink -f "$nvcc")")")
  flags+=(-isystem "$toolkit/include" -isystem "$toolkit/include/cccl" -DTGRAPH_WITH_CUDA)
  tidy '[.]cu$' '^$' -xcuda --cuda-path="$toolkit" --cuda-host-only --cuda-gpu-arch=sm_90a -nocudalib \
    -Wno-unknown-cuda-version
  if [[ -f $toolkit/include/nccl.h || -f /usr/include/nccl.h ]]; then
    flags+=(-DWITH_NCCL)
  else
    left_out+='|tests/nccl/'
  fi
  tidy '[.]cpp$' "^($left_out)"
else
  echo "lint.sh: nvcc is not on the PATH, so clang-tidy leaves the CUDA code out" >&2
  tidy '[.]cpp$' "^($left_out|tests/cuda/|tests/nccl/)"
fi
exit $status
