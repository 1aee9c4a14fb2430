"""Includes go only one way, and inline PTX stays in one folder."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2] / "include" / "tgraph"

# A folder includes only itself and those of earlier lines. Those on one line do not include each other.
LAYERS = [
    ["base"],
    ["graph"],
    ["formats"],
    ["ops"],
    ["rules"],
    ["arrays"],
    ["plan"],
    ["sampling"],
    ["backend"],
    ["cpu", "cuda", "webgpu"],
    ["cache"],
    ["runtime"],
    ["split"],
    ["io"],
    ["models"],
    ["text"],
    ["grammar", "hub"],
    [""],
]
CUDA_LAYERS = [
    ["device"],
    ["executor"],
    ["recurrent", "elementwise", "collectives", "sampling"],
    ["matmul"],
    ["attention", "experts", "rowwise"],
    [""],
]
HEADERS = {path.relative_to(ROOT): path.read_text() for path in sorted(ROOT.rglob("*.*"))}
INCLUDES = [
    (path, Path(name)) for path, text in HEADERS.items() for name in re.findall(r"#include <tgraph/(.*)>", text)
]


def folder_of(path, depth):
    return path.parts[depth] if len(path.parts) > depth + 1 else ""


def wrong_ways(includes, layers, depth):
    level = {folder: index for index, line in enumerate(layers) for folder in line}
    ends = [(path, name, folder_of(path, depth), folder_of(name, depth)) for path, name in includes]
    return [f"{path} includes {name}" for path, name, own, other in ends if own != other and level[other] >= level[own]]


class Layers(unittest.TestCase):
    def test_a_folder_includes_only_those_above_it(self):
        self.assertGreater(len(INCLUDES), 400)
        self.assertEqual(wrong_ways(INCLUDES, LAYERS, 0), [])

    def test_so_do_the_folders_of_cuda(self):
        inside = [pair for pair in INCLUDES if all(path.parts[0] == "cuda" for path in pair)]
        self.assertEqual(wrong_ways(inside, CUDA_LAYERS, 1), [])

    def test_a_header_for_the_host_includes_none_that_needs_nvcc(self):
        self.assertEqual([pair for pair in INCLUDES if [path.suffix for path in pair] == [".hpp", ".cuh"]], [])

    def test_inline_ptx_is_in_one_folder(self):
        found = {str(path) for path, text in HEADERS.items() if re.search(r"\basm\b|_ASM\(", text)}
        outside = {path for path in found if not path.startswith("cuda/device/")}
        # The host checks the formats' decoders, whose one instruction is beside its emulation. The pool's is x86's.
        self.assertEqual(outside, {"formats/byte_lanes.hpp", "base/thread_pool.hpp"})


if __name__ == "__main__":
    unittest.main(argv=["layers"])
