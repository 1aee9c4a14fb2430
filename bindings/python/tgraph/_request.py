"""A request that is under way, and its answer."""

import json
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import _core


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    id: str


@dataclass(frozen=True)
class Answer:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    tokens: list[int]
    logprobs: list[float]
    reason: str
    """stop_token, token_limit, context_full, stop_string or cancelled."""
    prompt_tokens: int
    cached_tokens: int

    @property
    def message(self) -> dict[str, Any]:
        """The answer as the next message of its chat."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.tool_calls
        ]
        return {"role": "assistant", "content": self.text, "reasoning_content": self.reasoning, "tool_calls": calls}


class Request:
    """Iterating gives the text as it comes. All of a model's requests go on while any thread waits for one of them.

    It is for one thread at a time, but any may cancel it. Dropping it cancels it too, and so does Ctrl-C in a wait.
    """

    def __init__(self, model: _core.Model, wanted: _core.Request) -> None:
        self._model = model
        self._id = model.submit(wanted)
        self._abandon = weakref.finalize(self, model.abandon, self._id)
        self._texts: deque[str] = deque()
        self._end: _core.Event | None = None

    def __iter__(self) -> Iterator[str]:
        while self._texts or self._end is None:
            if self._texts:
                yield self._texts.popleft()
            else:
                self._wait()
        self._end.answer()  # It raises if the request failed.

    def result(self) -> Answer:
        """Waits for the whole answer."""
        while self._end is None:
            self._wait()
        own = self._end.answer()
        calls = [ToolCall(call.name, json.loads(call.arguments), call.id) for call in own.tool_calls]
        return Answer(
            own.text, own.reasoning, calls, own.tokens, own.logprobs, own.reason, own.prompt_tokens, own.cached_tokens
        )

    def cancel(self) -> None:
        """The answer ends with what it has so far."""
        self._model.cancel(self._id)

    def _wait(self) -> None:
        try:
            events = self._model.take(self._id)
            self._texts.extend(event.text for event in events if event.text)
            if events[-1].is_end:
                self._end = events[-1]
        except BaseException:
            self._abandon()
            raise
