#!/usr/bin/env python3
"""Write a GGUF v3 file shaped like a public model, filled with random weights.

Tensor names, shapes, hyper-parameters and quantisation types are those of the
real file, so an engine does the same work on it. There is no tokenizer: feed
token ids. Each matrix is drawn, 256 weights at a time, from a small pool of
quantised Gaussian blocks scaled to keep activations near unit variance.
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from random_weights.families import FULL_ATTENTION_INTERVAL, PLAIN, metadata, tensors
from random_weights.presets import PRESETS
from random_weights.shapes import Model, Tensor
from random_weights.writer import write_gguf


def bytes_per_token(m: Model, table: list[Tensor]) -> int:
    """Weight bytes one decoded token reads: active experts only, embeddings if tied."""
    return sum(
        t.nbytes * m.experts_used // m.experts if "_exps." in t.name else t.nbytes
        for t in table
        if (m.tied or t.name != "token_embd.weight") and "tid2eid" not in t.name
    )


def summary(name: str, m: Model, table: list[Tensor]) -> str:
    return (
        f"{name} tensors={len(table)} params={sum(math.prod(t.shape) for t in table)}"
        f" weight_bytes={sum(t.nbytes for t in table)} bytes_per_token={bytes_per_token(m, table)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", choices=PRESETS, metavar="PRESET")
    parser.add_argument("out", nargs="?", type=Path, metavar="OUT.gguf")
    parser.add_argument("--layers", type=int, metavar="N", help="keep only the first N layers")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
    parser.add_argument("--hollow", action="store_true", help="all zeros, which take no disk space: for `plan`")
    parser.add_argument("--list", action="store_true", help="list the presets and their sizes")
    args = parser.parse_args()

    if args.list:
        for name, m in PRESETS.items():
            print(summary(name, m, list(tensors(m, m.layers))))
        return
    if args.out is None:
        parser.error("PRESET and OUT.gguf are required")
    m = PRESETS[args.preset]
    layers = m.layers if args.layers is None else args.layers
    fewest = FULL_ATTENTION_INTERVAL if m.hybrid else (m.family or PLAIN).fewest_layers
    if not fewest <= layers <= m.layers:
        parser.error(f"--layers must be between {fewest} and {m.layers} for {args.preset}")
    if args.seed < 0:
        parser.error("--seed must not be negative")

    table = list(tensors(m, layers))
    try:
        write_gguf(args.out, metadata(args.preset, m, layers), table, args.seed, args.hollow)
    except OSError as error:
        parser.exit(1, f"{parser.prog}: cannot write {args.out}: {error.strerror}\n")
    print(summary(args.preset, m, table))


if __name__ == "__main__":
    main()
