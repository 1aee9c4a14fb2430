"""What a request may ask for, and its translation for the library."""

import enum
import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from . import _core

Json = Mapping[str, Any]
Chat = str | Sequence[Json]
Choice = TypeVar("Choice", bound=enum.Enum)


class Settings(TypedDict, total=False):
    """The keywords of `chat`, `complete`, `stream` and `submit`. Without a temperature, sampling is greedy."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    stop: str | Sequence[str]
    logprobs: bool
    adapter_scales: Sequence[float]
    json_schema: str | Json
    regex: str
    gbnf: str
    tools: Sequence[Json]
    tool_choice: str
    thinking: bool
    chat_template_kwargs: Json


def choice_of(kind: type[Choice], name: str) -> Choice:
    if name not in kind.__members__:
        raise ValueError(f"{name!r} is not one of {', '.join(kind.__members__)}")
    return kind[name]


def as_json(value: str | Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def message_from(given: Json) -> _core.Message:
    content = given.get("content") or ""
    if not isinstance(content, str):
        if any(part["type"] != "text" for part in content):
            raise ValueError("a message can have only parts of text")
        content = "\n".join(part["text"] for part in content)
    calls = [
        _core.ToolCall(call["function"]["name"], as_json(call["function"].get("arguments", "")), call.get("id", ""))
        for call in given.get("tool_calls") or []
    ]
    role = choice_of(_core.Role, "system" if given["role"] == "developer" else given["role"])
    others = [given.get(key) or "" for key in ("reasoning_content", "tool_call_id", "name")]
    return _core.Message(role, content, others[0], calls, others[1], others[2])


def request_for(messages: Chat | None, prompt: str | Sequence[int] | None, settings: Settings) -> _core.Request:
    if unknown := settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"there is no setting {min(unknown)!r}; there are {', '.join(Settings.__annotations__)}")
    request = _core.Request()
    turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages or []
    request.messages = [message_from(turn) for turn in turns]
    if isinstance(prompt, str):
        request.text = prompt
    elif prompt is not None:
        request.tokens = list(prompt)

    request.options.sampling.seed = secrets.randbits(64)
    for name, value in settings.items():
        for part in (request.options.sampling, request.options, request.chat):
            if hasattr(part, name) and name != "tools":
                setattr(part, name, value)
    stop = settings.get("stop", [])
    request.options.stop_strings = [stop] if isinstance(stop, str) else list(stop)
    request.json_schema = as_json(settings.get("json_schema", ""))
    request.regex = settings.get("regex", "")
    request.gbnf = settings.get("gbnf", "")
    request.chat.arguments = as_json(settings.get("chat_template_kwargs", ""))

    choice = settings.get("tool_choice", "auto")
    if choice != "none":
        request.chat.tools = [as_json(tool) for tool in settings.get("tools", [])]
    if choice not in ("auto", "none"):
        request.require_call("" if choice == "required" else choice)
    return request
