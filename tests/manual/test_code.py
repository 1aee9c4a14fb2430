"""Compiles the C++ in the README and the manual:  test_code.py COMMAND COMPILER HANA [NVCC]

A page is one file. Its declarations stay at the top level, and its statements go into functions that have the names
in ambient.hpp. A page with a block marked `cuda` needs nvcc.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMPILER, HANA, *NVCC = sys.argv[2:]
DECLARATION = re.compile(r"(//.*\n)*(#|using |struct |class |template |__global__ |inline |constexpr |int main)")


def paragraphs(block):
    """Cuts at the blank lines that are outside all braces."""
    pending = ""
    for piece in block.split("\n\n"):
        pending += piece + "\n"
        if pending.count("{") == pending.count("}"):
            yield pending
            pending = ""


def program(blocks):
    code = ""
    for index, block in enumerate(blocks):
        members = statements = ""
        for paragraph in paragraphs(block):
            if DECLARATION.match(paragraph):
                code += paragraph
            elif paragraph.startswith("static "):
                members += paragraph
            else:
                statements += paragraph
        code += f'#include "ambient.hpp"\nstruct block_{index} : ambient {{\n{members}'
        code += f"void run(builder& g, tensor x) {{\n{statements}}}\n}};\n"
    return code


checked = failed = 0
for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
    found = re.findall(r"^```(cpp|cuda)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    is_cuda = any(language == "cuda" for language, _ in found)
    if not found or is_cuda != bool(NVCC):
        continue
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, page.stem + (".cu" if is_cuda else ".cpp"))
        source.write_text(program(block for _, block in found))
        compiler = [*NVCC, "-arch=sm_80", "--ptx", "-fdevice-syntax-only"] if is_cuda else [COMPILER, "-fsyntax-only"]
        paths = [f"-I{path}" for path in (ROOT / "include", Path(__file__).parent, HANA)]
        command = [*compiler, "-std=c++20", "-w", "-DTGRAPH_WITH_RUNTIME", *paths, source]
        failed += subprocess.run(command, cwd=folder, check=False).returncode != 0
        checked += 1
print(f"{checked - failed} of {checked} pages compile")
sys.exit(1 if failed or not checked else 0)
