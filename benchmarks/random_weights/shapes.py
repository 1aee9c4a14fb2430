"""What a model and its tensors are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .blocks import F16, F32, FALLBACK, IQ3_S, MXFP4, Q4_K, Q5_K, Q6_K, Q8_0, UNIT, DType, Floats

Rng = np.random.Generator
Value = int | float | str | list[int] | list[bool]


@dataclass(frozen=True)
class Mix:
    """A file type: which tensors get more bits than the rest."""

    file_type: int
    base: DType
    head: DType
    boosted: DType  # for value and down projections of the layers `boosts` picks
    boosts: Callable[[int, int], bool] = lambda layer, layers: False
    values: DType | None = None  # for every value projection
    experts: DType | None = None  # for every routed expert

    def at(self, layer: int, layers: int) -> DType:
        return self.boosted if self.boosts(layer, layers) else self.base


def ends_and_every_third(layer: int, layers: int) -> bool:
    first, last = layers // 8, 7 * layers // 8
    return not first <= layer < last or (layer - first) % 3 == 2


MIX_F16 = Mix(1, F16, F16, F16)
MIX_Q8_0 = Mix(7, Q8_0, Q8_0, Q8_0)
MIX_Q4_K_S = Mix(14, Q4_K, Q6_K, Q5_K, lambda layer, layers: layer < layers // 8)
MIX_Q4_K_M = Mix(15, Q4_K, Q6_K, Q6_K, ends_and_every_third)
MIX_IQ3_S = Mix(26, IQ3_S, Q6_K, IQ3_S, values=Q4_K)
MIX_MXFP4 = Mix(38, Q8_0, Q8_0, Q8_0, experts=MXFP4)


@dataclass(frozen=True)
class Family:
    """What sets an architecture apart from the plain decoder."""

    block: Callable[[Model, int], Iterator[Tensor]]  # a layer's tensors
    hparams: Callable[[Model, int], dict[str, Value]] = lambda m, layers: {}
    fewest_layers: int = 1  # enough for a layer of each kind
    final_norm: str = "output_norm"
    scales_embedding: bool = False  # by the square root of its width
    rope_divisors: Callable[[], Floats] | None = None
    head: Callable[[Model], Iterator[Tensor]] = lambda m: iter(())  # tensors before the final norm


@dataclass(frozen=True)
class Model:
    arch: str
    mix: Mix
    layers: int
    embd: int
    ff: int  # 0: the file has no dense feed-forward length
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    context: int
    rope_base: float
    eps: float
    tied: bool = False
    rope_factor: float = 0.0  # Llama 3 long-context factor, stored as rope_freqs
    experts: int = 0
    experts_used: int = 0
    expert_ff: int = 0
    shared_ff: int = 0
    dense_layers: int = 0  # leading layers without experts
    family: Family | None = None

    @property
    def hybrid(self) -> bool:
        return self.arch.startswith("qwen35")


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # GGUF order: the contiguous dimension first
    dtype: DType
    fill: float | Callable[[Rng], Floats]  # a standard deviation, or the values

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.unit_bytes // UNIT


def matrix(name: str, dtype: DType, *shape: int, gain: float = 1.0) -> Tensor:
    if shape[0] % UNIT:
        dtype = FALLBACK.get(dtype, dtype)
    return Tensor(f"{name}.weight", shape, dtype, gain / math.sqrt(shape[0]))


def normal(name: str, *shape: int, mean: float = 0.0, std: float) -> Tensor:
    return Tensor(name, shape, F32, lambda rng: rng.normal(mean, std, math.prod(shape)))


def norm(name: str, size: int, gain: float = 1.0) -> Tensor:
    return normal(f"{name}.weight", size, mean=gain, std=0.1 * gain)


def bias(name: str, *shape: int) -> Tensor:
    return normal(f"{name}.bias", *shape, std=0.02)
