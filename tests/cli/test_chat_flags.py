"""What run and chat take from the model's template and sampling settings, and from the flags that override them."""

import re

import tiny_model
from harness import CPU, CommandTest, main, tgraph
from tiny_model import CHATML

GREEDY = ("--temp", 0, *CPU)
SYSTEM = "{% if messages[0].role != 'system' %}<|im_start|>system\nbe a kind parrot<|im_end|>\n{% endif %}"


class Templates(CommandTest):
    def with_template(self, source):
        return tiny_model.write(
            self.folder / "own.gguf", {"tokenizer.chat_template": source, "tokenizer.ggml.add_bos_token": False}
        )

    def prompt_length(self, model, *flags, text="a"):
        result = tgraph("run", model, "-p", text, "-n", 1, *GREEDY, *flags)
        self.assertEqual(result.returncode, 0, result.stderr)
        return int(re.search(r"(\d+) tokens? read", result.stderr)[1])

    def test_chat_and_run_both_write_the_default_system_prompt_and_the_start_token(self):
        model, flags = self.with_template("{{ bos_token }}" + SYSTEM + CHATML), ("-n", 16, *GREEDY)
        answer = self.output("run", model, "-p", "a", *flags)
        self.assertEqual(self.output("chat", model, *flags, input="a\n"), answer)
        self.assertEqual(
            self.output(
                "run", self.model, "-p", "a", "--chat-format", "chatml", "--system", "be a kind parrot", *flags
            ),
            answer,
        )

    def test_an_empty_system_prompt_replaces_the_default(self):
        model = self.with_template(SYSTEM + CHATML)
        self.assertEqual(self.prompt_length(model) - self.prompt_length(model, "--system", ""), len("be a kind parrot"))

    def test_a_template_file_replaces_the_models(self):
        jinja, json = self.folder / "other.jinja", self.folder / "other.json"
        jinja.write_bytes("{{ bos_token * 3 }}\r\n".encode("utf-8-sig"))
        json.write_text('{"chat_template": "{{ bos_token * 5 }}"}')
        self.assertEqual(self.prompt_length(self.model, "--chat-template-file", jinja), 3)
        self.assertEqual(self.prompt_length(self.model, "--chat-template-file", json), 5)
        jinja.write_text("\n{{ ) }}")
        self.assert_error(tgraph("chat", self.model, "--chat-template-file", jinja, *CPU), jinja, "line 2")

    def test_the_template_gets_the_switch_for_thinking_and_other_variables(self):
        model = self.with_template("{{ bos_token * (size or {true: 2, false: 3}.get(enable_thinking, 1)) }}")
        lengths = [self.prompt_length(model, "--reasoning", choice) for choice in ("auto", "on", "off")]
        self.assertEqual(lengths, [1, 2, 3])
        self.assertEqual(self.prompt_length(model, "--chat-template-kwargs", '{"size": 7}'), 7)
        self.assert_error(tgraph("chat", model, "--chat-template-kwargs", "{size}", *CPU), "JSON")

    def test_a_flag_that_the_template_passes_over_is_remarked_on(self):
        model = self.with_template("{{ messages[-1].content }}")
        for flags in (("--system", "be brief"), ("--reasoning", "off")):
            self.assertIn(f"{flags[0]} does nothing", tgraph("chat", model, *flags, *CPU).stderr)
        self.assertEqual(tgraph("chat", self.model, "--system", "be brief", *CPU).stderr, "")

    def test_only_special_makes_spellings_tokens(self):
        self.assertEqual(self.prompt_length(self.model, "--raw", "--special", text="<|im_end|>"), 2)
        self.assertEqual(self.prompt_length(self.model, "--raw", text="<|im_end|>"), 12)


class Sampling(CommandTest):
    def answer(self, settings, *flags):
        model = tiny_model.write(
            self.folder / "own.gguf", {"general.sampling." + key: settings[key] for key in settings}
        )
        return tgraph("run", model, "-p", "a", "-n", 20, "--seed", 1, *flags, *CPU)

    def test_the_models_settings_serve_where_no_flag_is_given(self):
        greedy = self.answer({}, "--temp", 0).stdout
        for settings in ({"temp": 0.0}, {"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1.0}):
            self.assertEqual(self.answer(settings).stdout, greedy)
        self.assertEqual(self.answer({"top_k": 1}, "--temp", 2).stdout, greedy)
        overridden = self.answer({"top_k": 1, "temp": 1.5}, "--top-k", 9).stdout
        self.assertEqual(overridden, self.answer({}, "--temp", 1.5, "--top-k", 9, "--top-p", 1, "--min-p", 0).stdout)
        self.assertNotEqual(overridden, greedy)

    def test_a_setting_that_is_not_applied_is_named(self):
        self.assertIn("xtc_probability", self.answer({"xtc_probability": 0.5}).stderr)
        self.assertNotIn("xtc_probability", self.answer({"xtc_probability": 0.0}).stderr)

    def test_the_models_penalty_applies_unless_a_flag_replaces_it(self):
        greedy = self.answer({}, "--temp", 0).stdout
        penalised = self.answer({"temp": 0.0, "penalty_repeat": 50.0}).stdout
        self.assertNotEqual(penalised, greedy)
        self.assertEqual(penalised, self.answer({}, "--temp", 0, "--repeat-penalty", 50).stdout)
        self.assertEqual(self.answer({"temp": 0.0, "penalty_repeat": 50.0}, "--repeat-penalty", 1).stdout, greedy)

    def test_an_answer_ends_before_a_stop_string(self):
        whole = self.answer({}, "--temp", 0).stdout
        stop = whole.strip()[3:5]
        cut = self.answer({}, "--temp", 0, "--stop", "never", "--stop", stop).stdout
        self.assertEqual(cut, whole[: whole.index(stop)] + "\n")


if __name__ == "__main__":
    main()
