"""Each kind of draft leaves the server's greedy answers as they are."""

from concurrent.futures import ThreadPoolExecutor

import tiny_model
from harness import main
from serving import ServerTest


class Drafts(ServerTest):
    def answers(self, *flags):
        server = self.serve(*flags)

        def answer(prompt):
            return server.json("/completion", {"prompt": prompt, "n_predict": 24, "temperature": 0})["content"]

        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(answer, ["a b c", "a b c d e f", "z y", "a b c"]))

    def test_answers_are_those_without_drafts(self):
        plain = self.answers()
        self.assertTrue(all(plain))
        smaller = tiny_model.write(self.folder / "smaller.gguf", {"llama.rope.freq_base": 50.0})
        dflash = tiny_model.write_dflash(self.folder / "dflash.gguf")
        for flags in (["--draft", "lookup"], ["-md", smaller], ["--draft-model", dflash]):
            for length in ("auto", "fixed"):
                with self.subTest(flags=flags, length=length):
                    self.assertEqual(self.answers(*flags, "--draft-length", length), plain)

    def test_a_head_leaves_them_too(self):
        self.model = tiny_model.write_with_head(self.folder / "glm.gguf")
        self.assertEqual(self.answers("--draft", "mtp", "--draft-length", "fixed"), self.answers())


if __name__ == "__main__":
    main()
