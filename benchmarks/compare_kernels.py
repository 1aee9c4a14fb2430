"""Shows tgraph's prompt kernels beside fp16 cuBLAS and PyTorch's attention, on the same shapes.

usage: compare_kernels.py build/bin/prompt_kernels
"""

import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch


def microseconds(run: Callable[[], object]) -> float:
    """The median of 20 runs, after a warm-up."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(21)]  # type: ignore[no-untyped-call]
    for event in events:
        run()
        event.record()
    torch.cuda.synchronize()
    return 1e3 * float(statistics.median(start.elapsed_time(end) for start, end in pairwise(events)))


def halves(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.float16)


def matmul(tokens: int, rows: int, columns: int) -> tuple[float, float, float]:
    """The operations, the peer's time, and a floor for its time if the weights are first dequantised."""
    weights = halves(rows, columns)
    time = microseconds(partial(torch.nn.functional.linear, halves(tokens, columns), weights))
    return 2.0 * tokens * rows * columns, time, time + microseconds(partial(weights.fill_, 1))


def attention(tokens: int, heads: int, key_heads: int, size: int) -> tuple[float, float, float]:
    operands = [halves(1, count, tokens, size) for count in (heads, key_heads, key_heads)]
    attend = torch.nn.functional.scaled_dot_product_attention
    time = microseconds(partial(attend, *operands, is_causal=True, enable_gqa=True))
    return 2.0 * tokens * tokens * heads * size, time, time


def main() -> None:
    card, *lines = subprocess.run([sys.argv[1]], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    print(f"{card}, TFLOP/s\n{'':42}{'tgraph':>7}{'peer':>7}{'peer, after writing the weights as halves':>43}")
    for line in lines:
        kind, weights, *shape, ours = line.split()
        operations, peer, with_writing = (matmul if kind == "matmul" else attention)(*map(int, shape))
        times = [float(ours), peer] + ([] if weights == "F16" else [with_writing])
        print(f"{kind:10}{weights:6}{' x '.join(shape):26}" + "".join(f"{1e-6 * operations / t:7.0f}" for t in times))


if __name__ == "__main__":
    main()
