import enum
from typing import Any, Literal, Protocol

class Array(Protocol):
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class Error(RuntimeError):
    kind: Literal["bad_argument", "bad_file", "context_full", "out_of_memory", "device_failure"]

Device = enum.Enum("Device", ["auto", "cpu", "cuda", "webgpu"])
CacheType = enum.Enum("CacheType", ["f16", "q8_0", "q4_0", "fp8"])
Draft = enum.Enum("Draft", ["none", "mtp", "lookup"])
Format = enum.Enum("Format", ["q8_0", "q4_0", "fp8"])
Role = enum.Enum("Role", ["system", "user", "assistant", "tool"])

class Options:
    device: Device
    context: int
    sequences: int
    threads: int
    gpu_memory: int
    gpu_layers: int
    host_expert_layers: int
    cached_experts: int
    cache_type: CacheType
    cache_tokens: int
    draft: Draft

class ModelInfo:
    architecture: str
    device: str
    vocabulary: int
    layers: int
    context: int
    sequences: int
    fallbacks: list[str]

class ToolCall:
    name: str
    arguments: str
    id: str
    def __init__(self, name: str, arguments: str, id: str, /) -> None: ...

class Message:
    def __init__(
        self, role: Role, text: str, reasoning: str, calls: list[ToolCall], call_id: str, name: str, /
    ) -> None: ...

class Chat:
    tools: list[str]
    thinking: bool | None
    arguments: str

class Sampling:
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float

class Generation:
    sampling: Sampling
    max_tokens: int
    adapter_scales: list[float]
    stop_strings: list[str]
    logprobs: bool

class Request:
    text: str | None
    tokens: list[int]
    messages: list[Message]
    chat: Chat
    options: Generation
    json_schema: str
    regex: str
    gbnf: str
    def require_call(self, name: str, /) -> None: ...

class Answer:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    tokens: list[int]
    prompt_tokens: int
    cached_tokens: int
    reason: str
    logprobs: list[float]

class Event:
    text: str
    reasoning: str
    is_end: bool
    def answer(self) -> Answer: ...

class Model:
    info: ModelInfo
    def submit(self, request: Request, /) -> int: ...
    def take(self, id: int, /) -> list[Event]: ...
    def cancel(self, id: int, /) -> None: ...
    def abandon(self, id: int, /) -> None: ...
    def tokenize(self, text: str, add_start: bool, parse_special: bool, /) -> list[int]: ...
    def detokenize(self, tokens: list[int], /) -> bytes: ...
    def logits(self, tokens: list[int], /) -> Array: ...
    def taps(self, tokens: list[int], /) -> list[tuple[str, int, Array]]: ...

def load(
    path: str,
    draft_path: str,
    options: Options,
    quantize: Format | None,
    adapters: list[tuple[str, float]],
    chat_template: str,
    has_taps: bool,
    /,
) -> Model: ...
def run_command(words: list[bytes], /) -> int: ...
