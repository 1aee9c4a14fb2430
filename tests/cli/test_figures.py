"""logits, perplexity, plan and bench."""

import json
import math
import os
import re
import statistics
import unittest
from pathlib import Path

import tiny_model
from harness import CPU, CommandTest, main
from tiny_model import START

TEXT = "the quick brown fox jumps over the lazy dog"


def squared_error(got, want):
    pairs = [pair for rows in zip(got, want, strict=True) for pair in zip(*rows, strict=True)]
    return sum((a - b) ** 2 for a, b in pairs) / sum(b * b for _, b in pairs)


class Logits(CommandTest):
    tokens_used = tuple(range(200, 280))

    def test_rows_are_in_order_whatever_the_batch(self):
        whole = self.logits(self.tokens_used)
        self.assertLess(squared_error(self.logits(self.tokens_used[:5]), whole[:5]), 1e-5)
        for batch in (1, 7):
            self.assertLess(squared_error(self.logits(self.tokens_used, "--batch", batch), whole), 1e-5)

    def test_no_tokenizer_is_needed(self):
        bare = tiny_model.write(self.folder / "bare.gguf", tiny_model.NO_TOKENIZER)
        self.assertEqual(self.logits([1, 2, 3], model=bare), self.logits([1, 2, 3]))

    def test_fewer_bits_give_a_larger_error(self):
        exact = self.logits(self.tokens_used)
        fine, coarse = (
            squared_error(self.logits(self.tokens_used, "--quantize", to), exact) for to in ("Q8_0", "q4_0")
        )
        self.assertTrue(0 < fine < 2e-3 < coarse < 0.3, (fine, coarse))


class Perplexity(CommandTest):
    def surprises(self, window):
        """At each of the window's tokens but the first."""
        rows = self.logits(window[:-1])
        return [math.log(sum(map(math.exp, row))) - row[next_] for row, next_ in zip(rows, window[1:], strict=True)]

    def assert_perplexity(self, model, windows, *flags):
        path = self.folder / "text.txt"
        path.write_text(TEXT)
        printed = float(self.output("perplexity", model, "-f", path, *CPU, *flags).split()[-1])
        expected = math.exp(statistics.mean(each for window in windows for each in self.surprises(window)))
        self.assertAlmostEqual(printed / expected, 1, delta=1e-4)

    def test_a_short_text_is_one_window(self):
        self.assert_perplexity(self.model, [[START, *self.tokens(TEXT)]])

    def test_each_window_of_a_long_text_begins_with_the_start_token(self):
        tokens = self.tokens(TEXT)
        windows = [[START, *tokens[first : first + 16]] for first in range(0, len(tokens), 16)]
        self.assert_perplexity(self.model, windows, "--context", 16)

    def test_without_a_start_token_windows_overlap_by_one(self):
        model = tiny_model.write(self.folder / "startless.gguf", {"tokenizer.ggml.add_bos_token": False})
        tokens = self.tokens(TEXT)
        windows = [tokens[first : first + 17] for first in range(0, len(tokens) - 1, 16)]
        self.assert_perplexity(model, windows, "--context", 16)

    def test_llama_cpp_counts_the_second_half_of_each_whole_window(self):
        path = self.folder / "text.txt"
        # With its last line feed, the second text would fill one more window.
        for text, size, flags in ((TEXT * 25, 512, ()), (TEXT + "aa", 16, ("--context", 16))):
            path.write_text(text + "\n")
            tokens = [START, *self.tokens(text)]
            windows = [[START, *tokens[end - size + 1 : end]] for end in range(size, len(tokens) + 1, size)]
            kept = [each for window in windows for each in self.surprises(window)[size // 2 :]]
            line = self.output("perplexity", self.model, "-f", path, *CPU, *flags).splitlines()[0]
            self.assertIn(f"llama-perplexity's figure, of {len(kept)} tokens at context {size}:", line)
            figure, _, error = line.split()[-3:]
            self.assertAlmostEqual(float(figure) / math.exp(statistics.mean(kept)), 1, delta=1e-4)
            self.assertAlmostEqual(float(error) / float(figure), statistics.stdev(kept) / len(kept) ** 0.5, delta=1e-4)

    def test_llama_cpp_needs_two_windows(self):
        self.assertIn("at context 512 needs 1024 tokens", self.output("perplexity", self.model, "-p", TEXT, *CPU))


class Reports(CommandTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        tiny_model.write(cls.model, tiny_model.NO_TOKENIZER)

    def test_plan_shows_the_model_its_memory_and_its_stages(self):
        plan = self.output("plan", self.model, "--context", 8192, "--batch", 32, *CPU)
        self.assertIn(f"llama, 2 layers, vocabulary {len(tiny_model.PIECES)}\n", plan)
        self.assertIn("cpu, threads, context 8192, batch 32\n", plan)
        self.assertIn("cache 2.0 MiB", plan)  # Keys and values of 32 halves, in 2 layers.
        self.assertRegex(plan, "(?s)\nembed\n.*\nlayer x 2\n.* fuses .*\nhead\n")

    def test_the_dot_graph_has_a_box_for_each_stage_and_no_loose_edge(self):
        graph = self.output("plan", self.model, "--dot", *CPU)
        self.assertRegex(graph, '(?s)^digraph "llama" {\n.*}\n$')
        self.assertEqual(graph.count("shape=box"), self.output("plan", self.model, *CPU).count(" writes "))
        ends = {end for edge in re.findall('(".*?") -> (".*?")', graph) for end in edge}
        self.assertEqual(ends, set(re.findall(r'(".*?") \[shape', graph)))

    def test_bench_prints_a_json_line_for_each_test(self):
        lines = self.output("bench", self.model, "-p", 24, "-n", 8, "-d", 70, "--sequences", 2, "--json", *CPU)
        rows = [json.loads(line) for line in lines.splitlines()]
        self.assertEqual([(row["test"], row["tokens"]) for row in rows], [("pp", 24), ("tg", 8)])
        for row in rows:
            self.assertEqual([row[key] for key in ("depth", "context", "sequences", "device")], [70, 94, 2, "cpu"])
            self.assertTrue(0 < row["tok_s_min"] <= row["tok_s"] <= row["tok_s_max"])
            self.assertGreaterEqual(row["runs"], 5)
            self.assertGreater(min(row["weights_bytes"], row["cache_bytes"]), 0)

    def test_bench_can_also_time_sampling_and_verifying(self):
        lines = self.output("bench", self.model, "-p", 0, "-n", 8, "-d", 5, "--sample", "--verify", 4, "--json", *CPU)
        rows = [json.loads(line) for line in lines.splitlines()]
        self.assertEqual([(row["test"], row["tokens"]) for row in rows], [("tg", 8), ("sample", 8), ("verify", 8)])
        self.assertTrue(all(row["tok_s"] > 0 for row in rows))

    def test_bench_serves_requests(self):
        flags = ("-p", 70, "-n", 5, "--requests", 9, "--concurrency", 4, "--shared", 66, "--json", *CPU)
        row = json.loads(self.output("bench", self.model, *flags))
        self.assertEqual([row[key] for key in ("test", "requests", "context")], ["serve", 9, 75])
        self.assertGreater(row["tok_s"], 0)
        self.assertTrue(0 < row["first_token_ms"] <= row["first_token_p99_ms"])
        self.assertTrue(0 < row["between_tokens_ms"] <= row["between_tokens_p99_ms"])

    @unittest.skipUnless(os.environ.get("TGRAPH_CONFORMANCE_DIR"), "TGRAPH_CONFORMANCE_DIR is not set")
    def test_bench_forks_a_recurrent_model_from_the_depth(self):
        model = Path(os.environ["TGRAPH_CONFORMANCE_DIR"], "models", "qwen35.gguf")
        flags = ("-p", 0, "-n", 4, "--context", 64, "--json", *CPU)
        shallow, deep = (json.loads(self.output("bench", model, "-d", depth, *flags)) for depth in (0, 40))
        self.assertEqual(deep["sequences"], 1)
        self.assertGreater(deep["cache_bytes"], shallow["cache_bytes"])

    def test_zero_leaves_a_bench_test_out(self):
        self.assertRegex(self.output("bench", self.model, "-p", 0, "-n", 8, *CPU), r"^tg8: [\d.]+ tok/s \(.*\)\n$")


if __name__ == "__main__":
    main()
