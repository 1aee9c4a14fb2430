"""OpenAI's and Anthropic's own clients get what their types promise."""

import json
import os

from harness import main, skip
from serving import TEMPLATE, ServerTest, exactly, say

try:
    import anthropic
    import openai
except ImportError as missing:
    skip(missing)

os.environ["no_proxy"] = "127.0.0.1"
SCHEMA = {"type": "object", "properties": {"city": {"enum": ["Tromsø"]}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "", "parameters": SCHEMA}
THOUGHT = {"extra_body": {"grammar": exactly("<think>Hm.</think>Hé 🦜")}}
HISTORY = (
    "<|im_start|>system:::s<|im_end|><|im_start|>user:::q<|im_end|>"
    '<|im_start|>assistant::r:t(weather {"city": "Oslo"})<|im_end|><|im_start|>tool:weather::cold<|im_end|>'
)


class Clients(ServerTest):
    def connect(self, reasons=True):
        self.server = self.serve("-a", "little", template=TEMPLATE if reasons else TEMPLATE.replace("</think>", ""))
        self.openai = openai.OpenAI(base_url=self.server.url + "/v1", api_key="none", max_retries=0)
        self.anthropic = anthropic.Anthropic(base_url=self.server.url, api_key="none", max_retries=0)
        self.addCleanup(self.openai.close)
        self.addCleanup(self.anthropic.close)

    def test_reasoning_and_text_come_apart_in_all_three(self):
        self.connect()
        chat = {"model": "m", "messages": [say("q")], **THOUGHT}
        with self.openai.chat.completions.stream(**chat) as stream:
            for reply in (stream.get_final_completion(), self.openai.chat.completions.create(**chat)):
                message = reply.choices[0].message
                self.assertEqual((reply.model, message.reasoning_content, message.content), ("little", "Hm.", "Hé 🦜"))
        with self.anthropic.messages.stream(**chat, max_tokens=99) as stream:
            for reply in (stream.get_final_message(), self.anthropic.messages.create(**chat, max_tokens=99)):
                anthropic.types.Message.model_validate(reply.to_dict())
                self.assertEqual(
                    (reply.content[0].thinking, reply.content[1].text, reply.stop_reason), ("Hm.", "Hé 🦜", "end_turn")
                )
        with self.openai.responses.stream(model="m", input="q", **THOUGHT) as stream:
            for reply in (stream.get_final_response(), self.openai.responses.create(model="m", input="q", **THOUGHT)):
                self.assertEqual((reply.output[0].content[0].text, reply.output_text), ("Hm.", "Hé 🦜"))
        openai.types.responses.Response.model_validate(reply.to_dict())

    def test_a_required_call_comes_in_all_three(self):
        self.connect(reasons=False)
        one = {"model": "m", "tool_choice": "required", "parallel_tool_calls": False}
        chat = one | {"messages": [say("q")], "tools": [{"type": "function", "function": FUNCTION}]}
        with self.openai.chat.completions.stream(**chat) as stream:
            for reply in (stream.get_final_completion(), self.openai.chat.completions.create(**chat)):
                (call,), reason = reply.choices[0].message.tool_calls, reply.choices[0].finish_reason
                self.assertEqual(
                    (call.function.name, json.loads(call.function.arguments), reason),
                    ("weather", {"city": "Tromsø"}, "tool_calls"),
                )
        cut = self.openai.chat.completions.create(**chat, max_tokens=20).choices[0]
        self.assertEqual((cut.message.content, cut.message.tool_calls, cut.finish_reason), ("", None, "length"))

        with self.openai.responses.stream(**one, input="q", tools=[{"type": "function", **FUNCTION}]) as stream:
            (call,) = stream.get_final_response().output
            self.assertEqual((call.type, json.loads(call.arguments)), ("function_call", {"city": "Tromsø"}))

        choice = {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}
        tools = [{"name": "weather", "input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}]
        with self.anthropic.messages.stream(
            model="m", max_tokens=999, messages=[say("q")], tools=tools, tool_choice=choice
        ) as stream:
            reply = stream.get_final_message()
            self.assertEqual(
                ([block.input for block in reply.content], reply.stop_reason), ([{"city": "Tromsø"}], "tool_use")
            )

    def test_all_three_make_the_same_prompt_of_a_history(self):
        self.connect()
        arguments = json.dumps({"city": "Oslo"})
        call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": arguments}}
        answer = {"role": "assistant", "content": "t", "reasoning": "r", "tool_calls": [call]}
        messages = [
            say("s", "developer"),
            say([{"type": "text", "text": "q"}]),
            answer,
            say("cold", "tool") | {"tool_call_id": "c"},
        ]
        self.assertEqual(self.server.json("/apply-template", {"messages": messages})["prompt"], HISTORY)
        count = self.openai.chat.completions.create(model="m", messages=messages, max_tokens=1).usage.prompt_tokens

        items = [
            say([{"type": "input_text", "text": "q"}]),
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "r"}]},
            say([{"type": "output_text", "text": "t"}], "assistant"),
            {"type": "function_call", "call_id": "c", "name": "weather", "arguments": arguments},
            {"type": "function_call_output", "call_id": "c", "output": "cold"},
        ]
        usage = self.openai.responses.create(model="m", instructions="s", input=items, max_output_tokens=1).usage
        self.assertEqual((usage.input_tokens, usage.input_tokens_details.cached_tokens), (count, count - 1))

        blocks = [
            {"type": "thinking", "thinking": "r", "signature": ""},
            {"type": "text", "text": "t"},
            {"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Oslo"}},
        ]
        system = [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: 1", "s")]
        turns = [
            say("q"),
            say(blocks, "assistant"),
            say([{"type": "tool_result", "tool_use_id": "c", "content": "cold"}]),
        ]
        usage = self.anthropic.messages.create(model="m", system=system, messages=turns, max_tokens=1).usage
        self.assertEqual((usage.input_tokens, usage.cache_read_input_tokens), (1, count - 1))
        self.assertEqual(
            self.anthropic.messages.count_tokens(model="m", system=system, messages=turns).input_tokens, count
        )

    def test_stop_strings_limits_and_errors(self):
        self.connect()
        reply = self.anthropic.messages.create(
            model="m", messages=[say("q")], max_tokens=99, stop_sequences=["m", " 🦜"], **THOUGHT
        )
        self.assertEqual(
            (reply.content[1].text, reply.stop_reason, reply.stop_sequence), ("Hé", "stop_sequence", " 🦜")
        )
        self.assertEqual(
            self.openai.responses.create(model="m", input="q", max_output_tokens=2, temperature=0).status, "incomplete"
        )
        with self.assertRaisesRegex(anthropic.BadRequestError, "prompt is too long"):
            self.anthropic.messages.create(model="m", messages=[say("a" * 9000)], max_tokens=1)
        with self.assertRaises(openai.BadRequestError) as raised:
            self.openai.responses.create(model="m", input="q", previous_response_id="r")
        self.assertEqual(raised.exception.param, "previous_response_id")

    def test_prompts_in_a_list_each_get_their_choices(self):
        self.connect()
        ask = {"model": "m", "prompt": ["a", "bc"], "n": 2, "max_tokens": 4, "temperature": 0, "echo": True}
        whole = self.openai.completions.create(**ask, logprobs=0)
        texts = [choice.text for choice in whole.choices]
        self.assertRegex(" ".join(texts), r"^(a\w{4}) \1 (bc\w{4}) \2$")
        self.assertEqual((whole.usage.prompt_tokens, whole.usage.completion_tokens), (3 + 4, 16))
        self.assertEqual([len(choice.logprobs.token_logprobs) for choice in whole.choices], [7, 7, 8, 8])
        chunks = [chunk.choices[0] for chunk in self.openai.completions.create(**ask, stream=True)]
        self.assertEqual(["".join(each.text for each in chunks if each.index == index) for index in range(4)], texts)


if __name__ == "__main__":
    main()
