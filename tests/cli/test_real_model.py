"""The demo's model answers sensibly, on the GPU if there is one."""

import os

from harness import CommandTest, main, skip

MODEL = os.environ.get("TGRAPH_TEST_MODEL")


class RealModel(CommandTest):
    def test_run_answers_and_stops(self):
        for flags in ((), ("--quantize", "q8_0")):
            answer = self.output("run", MODEL, "-p", "What is the capital of France?", "--temp", 0, *flags)
            self.assertIn("Paris", answer)
            self.assertNotIn("<|", answer)
            self.assertLess(len(answer), 1000)

    def test_chat_remembers_an_earlier_turn(self):
        lines = "What is the capital of France?\nWhich city did you just name?\n"
        self.assertIn("Paris", self.output("chat", MODEL, "--temp", 0, "-n", 20, input=lines).splitlines()[-1])


if __name__ == "__main__":
    if not MODEL:
        skip("TGRAPH_TEST_MODEL is not set")
    main()
