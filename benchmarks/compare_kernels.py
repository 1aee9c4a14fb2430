"""Shows tgraph's prefill kernels beside fp16 cuBLAS and PyTorch's attention, on the same shapes.

usage: compare_kernels.py build/bin/prefill_kernels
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
    events = [torch.cuda.Event(enable_timing=True) for _ in range(21)]  # type: ignore[no-untyped-call, unused-ignore]
    for event in events:
        run()
        event.record()
    torch.cuda.synchronize()
    return 1e3 * float(statistics.median(start.elapsed_time(end) for start, end in pairwise(events)))


def halves(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.float16)


def matmul(tokens: int, rows: int, columns: int, is_quantised: bool) -> tuple[float, float, float]:
    """The operations, the product's time, and that with the passes over memory that a layer would need around it."""
    weights, x = halves(rows, columns), halves(tokens, columns)
    product = partial(torch.nn.functional.linear, x, weights)
    y, wide_x = product(), x.float()
    wide_y, decoded = y.float(), weights.clone()

    def stage() -> None:
        if is_quantised:
            decoded.fill_(1)  # A floor for dequantising.
        x.copy_(wide_x)
        wide_y.copy_(product())

    return 2.0 * tokens * rows * columns, microseconds(product), microseconds(stage)


def attention(tokens: int, heads: int, key_heads: int, size: int) -> tuple[float, float]:
    queries, keys, values = (halves(1, count, tokens, size) for count in (heads, key_heads, key_heads))
    attend = torch.nn.functional.scaled_dot_product_attention
    time = microseconds(partial(attend, queries, keys, values, is_causal=True, enable_gqa=True))
    return 2.0 * tokens * tokens * heads * size, time


def main() -> None:
    gpu, *lines = subprocess.run([sys.argv[1]], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    print(f"{gpu + ', TFLOP/s':42}{'tgraph':>12}{'peer alone':>12}{'as a stage':>12}")
    for line in lines:
        kind, weights, *shape, ours = line.split()
        sizes = [int(size) for size in shape]
        if kind == "matmul":
            operations, *peer = matmul(sizes[0], sizes[1], sizes[2], weights != "F16")
        else:
            operations, *peer = attention(*sizes)
        rates = "".join(f"{1e-6 * operations / time:12.0f}" for time in [float(ours), *peer])
        print(f"{kind:10}{weights:6}{' x '.join(shape):26}{rates}")


if __name__ == "__main__":
    main()
