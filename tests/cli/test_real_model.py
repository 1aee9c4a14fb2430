"""The demo's model answers sensibly, on the GPU if there is one."""

import os
import subprocess
from pathlib import Path

from harness import COMMAND, CommandTest, main, skip

MODEL = os.environ.get("TGRAPH_TEST_MODEL")


class RealModel(CommandTest):
    def test_run_answers_and_stops(self):
        for flags in ((), ("--quantize", "q8_0")):
            answer = self.output("run", MODEL, "-p", "What is the capital of France?", "--temp", 0, *flags)
            self.assertIn("Paris", answer)
            self.assertNotIn("<|", answer)
            self.assertLess(len(answer), 1000)

    def test_chat_and_run_give_the_same_first_answer(self):
        question, flags = "Who are you?", ("--temp", 0, "-n", 12)
        answer = self.output("run", MODEL, "-p", question, *flags)
        self.assertEqual(self.output("chat", MODEL, *flags, input=question + "\n"), answer)

    def test_chat_remembers_an_earlier_turn(self):
        lines = "What is the capital of France?\nWhich city did you just name?\n"
        self.assertIn("Paris", self.output("chat", MODEL, "--temp", 0, "-n", 20, input=lines).splitlines()[-1])

    def test_the_serving_example_answers_each_question(self):
        capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid", "Germany": "Berlin"}
        questions = [f"What is the capital of {country}?" for country in capitals]
        words = [Path(COMMAND).with_name("serve"), MODEL, *questions]
        answers = subprocess.run(words, capture_output=True, text=True, check=True).stdout.split("> ")[1:]
        for question, capital in zip(questions, capitals.values(), strict=True):
            self.assertIn(capital, next(answer for answer in answers if answer.startswith(question)))


if __name__ == "__main__":
    if not MODEL:
        skip("TGRAPH_TEST_MODEL is not set")
    main()
