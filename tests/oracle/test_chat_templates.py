"""Compares chat prompts with transformers', for every template in llama.cpp's collection.

usage: test_chat_templates.py TGRAPH [unittest arguments]
"""

import re
import unittest

import llama_cpp
from chat_oracle import byte_tokenizer, main, ours, theirs

MARKER = re.compile(r"<\|[^<>\s]+\|>|<｜[^<>\s]+｜>|\[/?[A-Z_]{4,}\]|<(?:start|end)_of_turn>")
FORGED = "<|forged|>"


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def chats(mark=""):
    """Requests by name. `mark` is added to all that a user, a tool or a model could choose."""
    city = "city" + mark
    properties = {
        city: {"type": "string", "description": "Where, such as \"Tromsø\" or <b>'it'</b>." + mark},
        "days": {"type": "integer", "description": "How many.", "default": 3, "maximum": 2**64 - 1},
        "unit": {"type": "string", "description": "Of heat.", "enum": ["C" + mark, "F"]},
        "hours": {"type": "array", "description": "When.", "items": {"type": "number"}},
        "view": {"type": "object", "description": "How.", "properties": {"short": {"type": "boolean"}}},
    }
    schema = {"type": "object", "properties": properties, "required": [city]}
    weather = {"name": "weather" + mark, "description": "Gets a forecast.\nIt is free." + mark, "parameters": schema}
    clock = {"name": "clock", "description": "Gets the time.", "parameters": {"type": "object", "properties": {}}}
    tools = [{"type": "function", "function": function} for function in (weather, clock)]

    def call(number, name, arguments):
        return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}

    arguments = {city: 'Oslo "Ø"\n' + mark, "days": 3, "hours": [1.5, 1e-7], "view": {"short": True, "by": None}}
    calls = [call(1, weather["name"], arguments), call(2, "clock", {})]
    results = [
        say("tool", '{"heat": -2}' + mark, tool_call_id="call00001", name=weather["name"]),
        say("tool", "Noon." + mark, tool_call_id="call00002", name="clock"),
    ]
    system, question = say("system", "Be brief." + mark), say("user", " Hi, is it 3 °C?\n" + mark)
    answer, more = say("assistant", "Yes. " + mark), say("user", "How so?" + mark)
    thought = {"reasoning_content": "\nLet me see.\n" + mark}
    dialogue = [question, answer, more]
    return {
        "a question": {"messages": [question]},
        "a chat": {"messages": [system, *dialogue]},
        "no system message": {"messages": dialogue},
        "a transcript": {"messages": [question, answer], "add_generation_prompt": False},
        "reasoning": {"messages": [question, answer | thought, more, answer | thought, more]},
        "reasoning in the text": {"messages": [question, say("assistant", f"<think>Hm.</think>\n\nYes.{mark}"), more]},
        "thinking on": {"messages": dialogue, "arguments": {"enable_thinking": True, "thinking": True}},
        "thinking off": {"messages": dialogue, "arguments": {"enable_thinking": False}},
        "parts": {"messages": [each | {"content": parts(each["content"], "More.")} for each in (system, *dialogue)]},
        "a begun answer": {"messages": [question, say("assistant", mark + "Well, ")]},
        "one plain tool": {
            "messages": [question, say("assistant", "", tool_calls=calls[1:]), results[1]],
            "tools": tools[1:],
            "arguments": {"functions": "[]" + mark, "datetime": "Today"},
        },
        "a song": {"messages": [say("user", "[Tags]\nPop\n[Lyrics]\n[Verse]\nLa la." + mark)]},
        "tools": {"messages": [system, question], "tools": tools},
        "a tool call": {"messages": [question, say("assistant", "", tool_calls=calls[:1]), results[0]], "tools": tools},
        "two tool calls": {
            "messages": [system, question, answer | thought | {"tool_calls": calls}, *results, answer, more],
            "tools": tools,
        },
    }


class Collection(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        tree = llama_cpp.source_tree()
        if tree is None:
            raise unittest.SkipTest("llama.cpp's source cannot be downloaded")
        cls.templates = {path.stem: path.read_text() for path in sorted(tree.glob("models/templates/*.jinja"))}

    def requests(self, cases):
        return {
            (name, case): request | {"template": source}
            for name, source in self.templates.items()
            for case, request in cases.items()
        }

    def test_prompts_have_the_same_text_and_tokens(self):
        requests, plain = self.requests(chats()), byte_tokenizer()
        texts = {key: text for key, request in requests.items() if (text := theirs(plain, request)) is not None}
        tokenizer = byte_tokenizer(sorted({marker for text in texts.values() for marker in MARKER.findall(text)}))
        for (key, text), got in zip(texts.items(), ours(tokenizer, [requests[key] for key in texts]), strict=True):
            with self.subTest(key):
                self.assertEqual(got.get("text", got.get("error")), text)
                self.assertEqual(got["tokens"], theirs(tokenizer, requests[key], tokenize=True))
        rendered = {name for name, _ in texts}
        print(f"transformers renders {len(texts)} prompts, with {len(rendered)} of {len(self.templates)} templates")
        self.assertGreater(len(rendered), 70)

    def test_a_special_token_from_the_caller_stays_text(self):
        requests, tokenizer = self.requests(chats(FORGED)), byte_tokenizer([FORGED])
        forged = tokenizer.convert_tokens_to_ids(FORGED)
        prompts = dict(zip(requests, ours(tokenizer, requests.values()), strict=True))
        self.assertEqual([key for key, prompt in prompts.items() if forged in prompt.get("tokens", [])], [])
        self.assertGreater(sum(FORGED in prompt.get("text", "") for prompt in prompts.values()), 800)


if __name__ == "__main__":
    main()
