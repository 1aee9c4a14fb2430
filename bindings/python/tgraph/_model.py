"""Loading a model, and what it can do."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from . import _core
from ._request import Answer, Request
from ._settings import Chat, Settings, choice_of, request_for

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Model:
    """Any number of threads may use one. A chat is a user's text, or messages as OpenAI's API has them."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self.info = core.info

    def submit(
        self, messages: Chat | None = None, *, prompt: str | Sequence[int] | None = None, **settings: Unpack[Settings]
    ) -> Request:
        """Queues the answer to a chat, or the continuation of a prompt. Requests share the model's steps."""
        return Request(self._core, request_for(messages, prompt, settings))

    stream = submit

    def chat(self, messages: Chat, **settings: Unpack[Settings]) -> Answer:
        return self.submit(messages, **settings).result()

    def complete(self, prompt: str | Sequence[int], **settings: Unpack[Settings]) -> Answer:
        return self.submit(prompt=prompt, **settings).result()

    def tokenize(self, text: str, *, add_start: bool = True, parse_special: bool = False) -> list[int]:
        return self._core.tokenize(text, add_start, parse_special)

    def detokenize(self, tokens: Sequence[int]) -> str:
        return self._core.detokenize(list(tokens)).decode(errors="replace")

    def logits(self, text: str | Sequence[int]) -> _core.Array:
        """[tokens, vocabulary] floats in host memory, for `numpy.from_dlpack` or `torch.from_dlpack`."""
        return self._core.logits(self._tokens(text))

    def taps(self, text: str | Sequence[int]) -> dict[str, _core.Array]:
        """Likewise [tokens, width] for "embed", "layer.0" and so on. It needs `load(..., taps=True)`."""
        taps = self._core.taps(self._tokens(text))
        return {name if layer < 0 else f"{name}.{layer}": values for name, layer, values in taps}

    def _tokens(self, text: str | Sequence[int]) -> list[int]:
        return self.tokenize(text) if isinstance(text, str) else list(text)


def model_path(model: str | os.PathLike[str]) -> str:
    """A path object never names a model on the hub."""
    return os.path.expanduser(model if isinstance(model, str) else os.path.abspath(model))


def load(
    model: str | os.PathLike[str],
    *,
    device: Literal["auto", "cpu", "cuda", "webgpu"] = "auto",
    context: int = 0,
    sequences: int = 4,
    cache_tokens: int = 0,
    cache_type: Literal["f16", "q8_0", "q4_0", "fp8"] = "f16",
    threads: int = 0,
    gpu_memory: int = 0,
    gpu_layers: int = -1,
    host_expert_layers: int = -1,
    cached_experts: int = -1,
    quantize: Literal["q8_0", "q4_0", "fp8"] | None = None,
    adapters: Mapping[str, float] | None = None,
    draft: Literal["none", "mtp", "lookup"] = "none",
    draft_model: str | os.PathLike[str] = "",
    chat_template: str = "",
    taps: bool = False,
) -> Model:
    """Loads a GGUF file, a Hugging Face folder, or OWNER/NAME[:Q4_K_M] from the hub.

    `sequences` requests run at once. By default the context is the trained length up to 4,096, and the cache holds one
    for each. `adapters` has the path and the usual scale of each LoRA adapter. With `taps` the model runs on the CPU.
    `draft_model` is a DFlash drafter, a prediction head or a smaller model, and is named as `model` is. A model that is
    larger than the GPU, or than `gpu_memory` bytes, is fitted to it, unless the two numbers of layers say how.
    """
    options = _core.Options()
    options.device = choice_of(_core.Device, device)
    options.cache_type = choice_of(_core.CacheType, cache_type)
    options.draft = choice_of(_core.Draft, draft)
    options.context, options.sequences, options.cache_tokens, options.threads = (
        context,
        sequences,
        cache_tokens,
        threads,
    )
    options.gpu_memory, options.gpu_layers, options.host_expert_layers = gpu_memory, gpu_layers, host_expert_layers
    options.cached_experts = cached_experts
    converted = choice_of(_core.Format, quantize) if quantize else None
    scaled = [(os.path.expanduser(adapter), scale) for adapter, scale in (adapters or {}).items()]
    return Model(
        _core.load(model_path(model), model_path(draft_model), options, converted, scaled, chat_template, taps)
    )
