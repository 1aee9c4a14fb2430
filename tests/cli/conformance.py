"""Checks logits against the conformance models:  conformance.py TGRAPH cpu|kernels|persistent [FLAG...]"""

import os
import subprocess
import sys
from pathlib import Path

from harness import COMMAND, compute_capability, skip

PARTS = ("models", "formats")


def main(back_end, flags):
    folder = os.environ.get("TGRAPH_CONFORMANCE_DIR")
    if not folder:
        skip("TGRAPH_CONFORMANCE_DIR is not set")
    checker = Path(folder, "..", "tools", "check_logits.py")
    if not checker.exists():
        skip(f"{checker} is absent")
    if back_end != "cpu" and compute_capability() < 8:
        skip("there is no GPU of compute capability 8.0 or later")
    device = ["--device", "cpu"] if back_end == "cpu" else ["--device", "cuda", "--lowering", back_end]
    checks = [[sys.executable, checker, COMMAND, Path(folder, part), "--", *device, *flags] for part in PARTS]
    return max(abs(subprocess.run(words, check=False).returncode) for words in checks)


if __name__ == "__main__":
    sys.exit(main(sys.argv[2], sys.argv[3:]))
