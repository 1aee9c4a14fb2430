"""The Python package: the build's, or one that is installed if the build has none."""

import ast
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tiny_model
from harness import COMMAND, CommandTest, main, skip

BUILT = Path(COMMAND).parents[1] / "python"
sys.path.insert(0, str(BUILT))
try:
    import numpy as np
    import tgraph
except ImportError as missing:
    skip(missing)

TEMPLATE = (
    "{# <think> <tool_call> #}{% for turn in messages %}"
    "{{ turn.content }}{{ turn.tool_calls | default([]) | tojson }}{% endfor %}"
)
TOOL = {
    "type": "function",
    "function": {"name": "f", "parameters": {"properties": {"a": {"const": "é"}}, "required": ["a"]}},
}


class Package(CommandTest):
    def setUp(self):
        self.loaded = tgraph.load(self.model, device="cpu", threads=1, context=8192)

    def test_a_request_scales_the_adapters(self):
        adapted = tgraph.load(self.model, device="cpu", adapters={tiny_model.write_adapter(self.folder / "a.gguf"): 2})
        plain = self.loaded.complete("a b", max_tokens=12).text
        self.assertNotEqual(adapted.complete("a b", max_tokens=12).text, plain)
        self.assertEqual(adapted.complete("a b", max_tokens=12, adapter_scales=[0]).text, plain)

    def test_a_chat_is_answered_as_the_command_does(self):
        answer = self.loaded.chat("a b", max_tokens=9, logprobs=True)
        self.assertEqual(answer.text + "\n", self.output("run", self.model, "a b", "-n", 9, "--temp", 0, "-ngl", 0))
        self.assertEqual((answer.reason, len(answer.logprobs)), ("token_limit", 9))
        self.assertEqual(
            list(self.loaded.stream([{"role": "user", "content": "a b"}], max_tokens=9)), list(answer.text)
        )
        self.assertEqual(self.loaded.chat("a b", stop=answer.text[3:5]).text, answer.text.split(answer.text[3:5])[0])

    def test_requests_at_once_get_their_own_answers(self):
        def complete(seed):
            return self.loaded.complete("a" * seed, max_tokens=30, temperature=1, top_k=3, seed=seed).tokens

        alone = [complete(seed) for seed in range(12)]
        with ThreadPoolExecutor(6) as pool:
            self.assertEqual(list(pool.map(complete, range(12))), alone)
        first, second = self.loaded.submit(prompt="a"), self.loaded.submit(prompt="b", max_tokens=5)
        self.assertEqual(len(second.result().tokens), 5)
        first.cancel()
        self.assertEqual((first.result().reason, len(first.result().tokens)), ("cancelled", 5))

    def test_constraints_reasoning_and_calls(self):
        self.assertRegex(self.loaded.complete("a", regex="[0-9]{3}!").text, "^[0-9]{3}!$")
        self.assertEqual(self.loaded.chat("a", json_schema={"enum": [[1]]}).text, "[1]")
        agent = tgraph.load(self.model, chat_template=TEMPLATE)
        answer = agent.chat("a", gbnf='root ::= "<think>hm</think>hi"')
        self.assertEqual((answer.reasoning, answer.text), ("hm", "hi"))
        answer = tgraph.load(self.model, chat_template=TEMPLATE.replace("<think>", "")).chat(
            "a", tools=[TOOL], tool_choice="f"
        )
        self.assertEqual((answer.tool_calls[0].name, answer.tool_calls[0].arguments), ("f", {"a": "é"}))
        self.assertGreater(agent.chat([answer.message], max_tokens=1).prompt_tokens, 50)

    def test_logits_and_taps_come_through_dlpack(self):
        tokens = self.loaded.tokenize("a b")
        self.assertEqual(self.loaded.detokenize(tokens), "a b")
        logits = np.from_dlpack(self.loaded.logits(tokens))
        np.testing.assert_allclose(logits, self.logits(tokens), atol=1e-5)
        taps = {name: np.from_dlpack(each) for name, each in tgraph.load(self.model, taps=True).taps([5, 6, 5]).items()}
        self.assertEqual(
            {name: each.shape for name, each in taps.items()}, dict.fromkeys(["embed", "layer.0", "layer.1"], (3, 64))
        )
        self.assertTrue(
            (taps["embed"][0] == taps["embed"][2]).all() and (taps["layer.1"][0] != taps["layer.1"][2]).any()
        )

    def test_errors_name_their_cause(self):
        for kind, cause, action in (
            ("bad_file", "/absent", lambda: tgraph.load("/absent")),
            ("context_full", "8192", lambda: self.loaded.complete("a" * 9000)),
            ("bad_argument", "uniqueItems", lambda: self.loaded.chat("a", json_schema={"uniqueItems": True})),
            ("bad_argument", "taps=True", lambda: self.loaded.taps("a")),
        ):
            with self.assertRaisesRegex(tgraph.Error, cause) as raised:
                action()
            self.assertEqual(raised.exception.kind, kind)
        self.assertRaisesRegex(TypeError, "'temp'", self.loaded.chat, "a", temp=1)
        self.assertRaisesRegex(ValueError, "cuda", tgraph.load, self.model, device="gpu")

    def test_another_thread_runs_meanwhile_and_ctrl_c_ends_the_wait(self):
        for action in (lambda: self.loaded.complete("a" * 8000), lambda: self.loaded.logits("b" * 8000)):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            with self.assertRaises(KeyboardInterrupt) as raised:
                action()
                time.sleep(1)
                self.fail("the work was done before the signal could be sent")
            del raised
            self.assertEqual(len(self.loaded.complete("a", max_tokens=3).tokens), 3)

    def test_it_has_the_command(self):
        words = [sys.executable, "-m", "tgraph", "tokenize", self.model, "é"]
        own = subprocess.run(words, cwd=BUILT if BUILT.exists() else None, capture_output=True, text=True, check=True)
        self.assertEqual(own.stdout, self.output("tokenize", self.model, "é"))

    def test_the_stubs_match_the_module(self):
        stubs = Path(tgraph.__file__).with_name("_core.pyi").read_text()
        for node in ast.parse(stubs).body:
            if isinstance(node, ast.ClassDef) and node.name not in ("Array", "Error"):
                declared = {getattr(each, "name", None) or each.target.id for each in node.body} - {"__init__"}
                self.assertEqual({name for name in vars(getattr(tgraph._core, node.name)) if name[0] != "_"}, declared)
        self.assertLessEqual({name for name in vars(tgraph._core) if name[0] != "_"}, set(re.findall(r"\w+", stubs)))


if __name__ == "__main__":
    main()
