"""Measures the rows of the tables in docs/performance.md on random models, and prints them in the same form.

python3 benchmarks/speed_table.py build/bin/tgraph [SCRATCH_FOLDER]
"""

import json
import subprocess
import sys
import tempfile
from itertools import groupby
from pathlib import Path

from published import read_rows


def measure(command: str, model: Path, flags: str) -> float:
    device = [] if "--device" in flags else ["--device", "cuda"]
    words = [command, "bench", str(model), *device, "--json", *flags.split()]
    return float(json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)["tok_s"])


def main(command: str, scratch: str = "/dev/shm") -> None:
    for name, rows in groupby(read_rows(), lambda row: row.model):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            model = Path(folder, "model.gguf")
            writer = Path(__file__).with_name("random_model.py")
            subprocess.run(
                [sys.executable, writer, name.lower().replace(" ", "-"), model], stdout=sys.stderr, check=True
            )
            for row in rows:
                rate = measure(command, model, row.flags)
                beside = f"{row.peer:,.0f} | {rate / row.peer:.1f}" if row.peer else "|"
                print(f"| {name} | `{row.flags}` | {rate:,.0f} | {beside} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
