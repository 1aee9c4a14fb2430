"""tokenize, run and chat."""

import tiny_model
from harness import CPU, CommandTest, main, tgraph
from tiny_model import PIECES, START

GREEDY = ("--temp", 0, *CPU)


class Tokenize(CommandTest):
    def test_prints_ids_without_a_start_token(self):
        self.assertEqual([PIECES[each] for each in self.tokens("ab é")], ["▁", "a", "b", "▁", "<0xC3>", "<0xA9>"])

    def test_special_spellings_stay_text(self):
        self.assertEqual([PIECES[each] for each in self.tokens("<s>")], ["▁", "<0x3C>", "s", "<0x3E>"])

    def test_empty_text_gives_an_empty_line(self):
        self.assertEqual(self.output("tokenize", self.model, "-p", ""), "\n")

    def test_a_flag_a_file_and_standard_input_give_the_same_ids(self):
        path = self.folder / "text.txt"
        for text in ("two\nlines\r", "--help", "[a,b]", "{}"):
            path.write_bytes(text.encode())
            expected = self.output("tokenize", self.model, "-f", path)
            self.assertEqual(self.output("tokenize", self.model, "-p", text), expected)
            self.assertEqual(self.output("tokenize", self.model, "-f", "-", input=text), expected)

    def test_how_a_file_was_saved_changes_nothing_or_is_named(self):
        path = self.folder / "text.txt"
        path.write_bytes("two\r\nlines".encode("utf-8-sig"))
        expected = self.output("tokenize", self.model, "-p", "two\nlines")
        self.assertEqual(self.output("tokenize", self.model, "-f", path), expected)
        path.write_bytes("two".encode("utf-16"))
        self.assert_error(tgraph("tokenize", self.model, "-f", path), path, "UTF-16")


class Run(CommandTest):
    def test_greedy_text_follows_the_highest_logits(self):
        answer = self.output("run", self.model, "--raw", "-p", "once upon", "-n", 12, *GREEDY)
        self.assertRegex(answer, "^[a-z]{12}\n$")
        rows = self.logits([START, *self.tokens("once upon" + answer[:11])])
        self.assertEqual("".join(PIECES[row.index(max(row))] for row in rows[-12:]), answer[:12])

    def test_only_a_model_without_a_template_continues_by_default(self):
        plain = tiny_model.write(self.folder / "plain.gguf", {"tokenizer.chat_template": None})
        flags = ("-p", "once upon", "-n", 12, *GREEDY)
        continued = self.output("run", self.model, "--raw", *flags)
        self.assertEqual(self.output("run", plain, *flags), continued)
        self.assertNotEqual(self.output("run", self.model, *flags), continued)

    def test_an_empty_answer_is_explained(self):
        flags = ("--raw", "-p", "once upon", "-n", 1, *GREEDY)
        first = PIECES.index(self.output("run", self.model, *flags).strip())
        curt = tiny_model.write(self.folder / "curt.gguf", {"tokenizer.ggml.eos_token_id": first})
        result = tgraph("run", curt, *flags)
        self.assertEqual((result.returncode, result.stdout), (0, "\n"))
        self.assertIn("added nothing", result.stderr)

    def test_the_seed_decides_the_sample(self):
        first, again, other = (
            self.output("run", self.model, "-p", "a", "-n", 30, "--top-k", 5, "--seed", seed, *CPU)
            for seed in (1, 1, 2)
        )
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_each_filter_at_its_tightest_is_greedy(self):
        words = ("run", self.model, "-p", "a", "-n", 20)
        greedy = self.output(*words, *GREEDY)
        for tightest in (("--top-k", 1), ("--top-p", 1e-6), ("--min-p", 1)):
            self.assertEqual(self.output(*words, "--temp", 2, *tightest, *CPU), greedy)

    def test_drafts_leave_the_text_as_it_is_and_are_counted(self):
        words = ("run", self.model, "--raw", "-p", "abc abc abd", "-n", 60, "--top-k", 2, "--seed", 1, *CPU)
        result = tgraph(*words, "--draft", "lookup", "--snapshots", 3, "--draft-length", "fixed")
        self.assertEqual(result.stdout, self.output(*words))
        self.assertRegex(result.stderr, r"^[1-9]\d* of \d+ drafts accepted \([\d.]+%\)\n")

    def test_a_model_without_a_head_cannot_draft_with_one(self):
        result = tgraph("run", self.model, "-p", "a", "--draft", "mtp", "--draft-sampling", "host", *CPU)
        self.assert_error(result, self.model, "no multi-token-prediction head")

    def test_a_full_context_ends_the_answer_with_a_remark(self):
        result = tgraph("run", self.model, "--raw", "-p", "a", "--context", 16, *GREEDY)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, "^[a-z]{13,14}\n$")
        self.assertIn("context of 16 tokens is full; --context", result.stderr)
        self.assertNotIn("\r", result.stderr)

    def test_the_context_grows_to_fit_the_prompt(self):
        self.assertRegex(self.output("run", self.model, "-p", "a" * 4100, "-n", 3, *GREEDY), "^[a-z]{3}\n$")


class Chat(CommandTest):
    def chat(self, lines, *flags):
        return self.output("chat", self.model, "-n", 16, *GREEDY, *flags, input=lines)

    def test_the_first_turn_is_what_run_answers(self):
        for flags in ((), ("--system", "be brief")):
            expected = self.output("run", self.model, "-p", "hello", "-n", 16, *GREEDY, *flags)
            self.assertEqual(self.chat("hello\n", *flags), expected)

    def test_the_system_prompt_reaches_the_model(self):
        self.assertNotEqual(self.chat("hello\n", "--system", "z" * 100), self.chat("hello\n"))

    def test_earlier_turns_reach_the_model(self):
        self.assertNotEqual(self.chat("z" * 100 + "\nhello\n").split()[1], self.chat("hello\n").strip())

    def test_blank_lines_and_line_endings_do_not_matter(self):
        self.assertEqual(self.chat("\ufeffone\r\n\r\n\ntwo"), self.chat("one\ntwo\n"))

    def test_a_long_chat_forgets_its_oldest_turns(self):
        flags = ("-n", 4, "--context", 128, "--system", "be brief")
        result = tgraph("chat", self.model, *flags, *GREEDY, input="hello\n" * 10)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, "^([a-z]{4}\n){10}$")
        self.assertIn("forgetting", result.stderr)

    def test_a_full_chat_forgets_enough_to_last_some_turns(self):
        result = tgraph("chat", self.model, "-n", 1, "--context", 256, *GREEDY, input="a\n" * 24)
        self.assertEqual(len(result.stdout), 48)
        self.assertIn(result.stderr.count("forgetting"), range(1, 5))

    def test_a_model_without_a_template_chats_in_a_named_format(self):
        plain = tiny_model.write(self.folder / "plain.gguf", {"tokenizer.chat_template": None})
        answer = self.output("chat", plain, "--chat-format", "ChatML", "-n", 16, *GREEDY, input="hello\n")
        self.assertEqual(answer, self.chat("hello\n"))


if __name__ == "__main__":
    main()
