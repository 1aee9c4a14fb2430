"""Help, and command lines that are wrong whatever the files hold."""

from harness import CommandTest, main, tgraph

LOADING = ["--device", "--lowering", "--context", "--batch", "--threads", "--quantize"]
CHAT = ["--system", "--chat-format", "--chat-template-file", "--chat-template-kwargs", "--reasoning"]
GENERATION = ["--max-tokens", *CHAT, "--temp", "--top-k", "--top-p", "--min-p", "--seed"]
FLAGS = {
    "run": ["--prompt", "--file", "--raw", "--special", *GENERATION, *LOADING],
    "chat": [*GENERATION, *LOADING],
    "logits": ["--tokens", "--out", *LOADING],
    "perplexity": ["--file", *LOADING],
    "plan": ["--dot", *LOADING],
    "bench": ["--depth", "--sequences", "--json", *LOADING],
    "tokenize": ["--prompt", "--file"],
}


class Usage(CommandTest):
    def assert_usage_error(self, words, *causes):
        with self.subTest(words):
            self.assert_error(tgraph(*words), *causes, "--help", status=2)

    def test_help_lists_every_subcommand_and_flag(self):
        overview = self.output("--help")
        for command, flags in FLAGS.items():
            self.assertIn(f"  {command} ", overview)
            page = self.output(command, "--help")
            for flag in flags:
                self.assertIn(flag, page)

    def test_version(self):
        self.assertRegex(self.output("--version"), r"^tgraph \d+\.\d+\.\d+\n$")

    def test_missing_parts_are_named(self):
        self.assert_usage_error([], "subcommand")
        self.assert_usage_error(["plan"], "MODEL")
        self.assert_usage_error(["logits", "m", "--tokens", "1"], "--out")
        self.assert_usage_error(["logits", "m", "--out", "o"], "--tokens")
        self.assert_usage_error(["plan", "m", "--context"], "--context")

    def test_unknown_words_are_named(self):
        self.assert_usage_error(["rnu", "m"], "rnu")
        self.assert_usage_error(["plan", "m", "--fast"], "--fast")
        self.assert_usage_error(["plan", "m", "extra"], "extra")

    def test_a_typo_gets_the_nearest_name(self):
        self.assert_usage_error(["rnu", "m"], 'did you mean "run"')
        self.assert_usage_error(["chat", "m", "--contxet", "9"], 'did you mean "--context"')
        self.assert_usage_error(["chat", "m", "-nlg", "9"], 'did you mean "-ngl"')
        self.assert_usage_error(["chat", "m", "-hx"], '"-hx"')
        self.assert_usage_error(["-hf", "a/b"], "tgraph chat -hf")

    def test_llama_cpps_flags_mean_what_they_do_there(self):
        usual = self.output("run", self.model, "-p", "-ngl", "-n", 5, "--seed", 1, "--device", "cpu")
        habits = ("-c", 64, "-t", -1, "-ngl", 0, "-fa", "on", "-b", 512, "-ub", 64, "--jinja", "-s", 1, "-n", 5)
        self.assertEqual(self.output("run", "-m", self.model, "-p", "-ngl", *habits), usual)
        self.assertEqual(self.output("run", self.model, *habits, "--", "-ngl"), usual)
        self.assertEqual(self.output("run", "-m", self.model, *habits, input="-ngl"), usual)
        until_full = tgraph("run", "-m", self.model, "a", "-n", -1, "-c", 64, "-ngl", 99, "--temp", 0)
        self.assertIn("context of 64 tokens is full", until_full.stderr)
        self.assertRegex(
            until_full.stderr, r"\d+ tokens read at [\d.]+ tokens/s, and \d+ written at [\d.]+ tokens/s .*\n$"
        )
        self.assert_usage_error(["chat", "m", "-ctk", "q8_0"], "-ctv")

    def test_the_text_comes_from_exactly_one_place(self):
        for command in ("run", "perplexity", "tokenize"):
            self.assert_usage_error([command, "m"], "-p TEXT or -f FILE")
            self.assert_usage_error([command, "m", "-p", "a", "-f", "b"], "-p TEXT or -f FILE")
            self.assert_usage_error([command, "m", "a", "-p", "b"], "-p TEXT or -f FILE")

    def test_raw_text_takes_no_chat_flags(self):
        for flag in CHAT:
            value = "on" if flag == "--reasoning" else "chatml"
            self.assert_usage_error(["run", "m", "-p", "a", "--raw", flag, value], "--raw", flag)

    def test_flags_that_need_or_exclude_another(self):
        self.assert_usage_error(["run", "m", "-p", "a", "--special"], "--special", "--raw")
        self.assert_usage_error(["chat", "m", "--chat-format", "chatml", "--chat-template-file", "f"], "--chat-format")

    def test_bad_numbers_name_the_flag_and_the_value(self):
        bad = {
            "--max-tokens": ["-2", "ten", "1.5", "3x", "", "99999999999"],
            "--context": ["-4", "4k"],
            "--batch": ["0", "-1"],
            "--threads": ["-2", "0x10"],
            "--temp": ["-0.5", "nan", "inf", "hot"],
            "--top-k": ["-1"],
            "--top-p": ["0", "1.5"],
            "--min-p": ["-0.1", "2"],
            "--seed": ["-2", "18446744073709551616"],
        }
        for flag, values in bad.items():
            for value in values:
                self.assert_usage_error(["run", "m", "-p", "a", flag, value], flag, f'"{value}"')

    def test_bad_token_lists(self):
        for tokens in ("", "1,,2", "1,", "1,-2", "1,b", "1 2", "4294967297"):
            self.assert_usage_error(["logits", "m", "--out", "o", "--tokens", tokens], "--tokens")

    def test_bad_choices_list_the_good_ones(self):
        choices = {"--device": "cuda", "--lowering": "persistent", "--quantize": "q8_0", "--chat-format": "chatml"}
        for flag, good in choices.items():
            self.assert_usage_error(["chat", "m", flag, "other"], flag, '"other"', good)

    def test_bad_bench_sizes(self):
        self.assert_usage_error(["bench", "m", "-p", "0", "-n", "0"], "no test")
        self.assert_usage_error(["bench", "m", "-d", "-1"], "--depth")
        self.assert_usage_error(["bench", "m", "--sequences", "0"], "--sequences")


if __name__ == "__main__":
    main()
