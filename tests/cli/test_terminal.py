"""What the command does at a terminal."""

import contextlib
import json
import os
import select
import signal
import string
import subprocess
import termios

import tiny_model
from harness import COMMAND, CPU, CommandTest, main, tgraph

STEERING = "\x1b]0;title\x07\x9b2J\x08\r"


class Terminal(CommandTest):
    def setUp(self):
        self.ours, self.theirs = os.openpty()
        self.addCleanup(os.close, self.ours)

    def shown(self):
        os.close(self.theirs)
        text = b""
        with contextlib.suppress(OSError):  # Linux ends a closed terminal with an error.
            while more := os.read(self.ours, 4096):
                text += more
        return text.decode()

    def test_an_answer_cannot_steer_a_terminal_but_reaches_a_pipe_as_it_is(self):
        pieces = [piece + STEERING + "é" if piece in string.ascii_lowercase else piece for piece in tiny_model.PIECES]
        model = tiny_model.write(self.folder / "steering.gguf", {"tokenizer.ggml.tokens": pieces})
        for words in (("run", model, "-p", "A"), ("chat", model)):
            words = (*words, "-n", 1, "--temp", 0, *CPU)
            self.assertIn(STEERING[:-1], self.output(*words, input="A\n"))
            tgraph(*words, input="A\n", stdout=self.theirs)
        self.assertRegex(self.shown(), r"^([a-z]\\x1b]0;title\\x07\\xc2\\x9b2J\\x08é\r\n){2}$")

    def test_an_error_cannot_steer_a_terminal(self):
        os.close(self.theirs)
        template = "{{ raise_exception('" + STEERING + "') }}"
        for changes in ({"general.architecture": STEERING}, {"tokenizer.chat_template": template}):
            model = tiny_model.write(self.folder / f"{STEERING}.gguf", changes)
            result = tgraph("run", model, "-p", "a", *CPU)
            self.assert_error(result, r"\x1b]0;title")
            self.assertNotRegex(result.stderr, "[\x1b\x07\x9b\x08]")

    def test_a_message_can_be_edited_recalled_and_several_lines_long(self):
        saved = self.folder / "typed.json"
        words = [COMMAND, "chat", self.model, "-n", "1", *CPU]
        streams = {"stdin": self.theirs, "stdout": self.theirs, "stderr": self.theirs}
        with subprocess.Popen(words, env=os.environ | {"TERM": "xterm"}, **streams) as chat:
            try:
                left, up = "\x1b[D", "\x1b[A"
                for keys in (f"ac{left}b\r", f"{up}d\r", "one\\\rtwo\r", f"/save {saved}\r", "/exit\r"):
                    while (
                        termios.tcgetattr(self.ours)[3] & termios.ICANON or select.select([self.ours], [], [], 0.3)[0]
                    ):
                        self.assertIsNone(chat.poll())
                        if select.select([self.ours], [], [], 0.05)[0]:
                            os.read(self.ours, 4096)
                    os.write(self.ours, keys.encode())
                self.assertEqual(chat.wait(20), 0)
            finally:
                chat.kill()
                os.close(self.theirs)
        self.assertEqual([turn["content"] for turn in json.loads(saved.read_text())[::2]], ["abc", "abcd", "one\ntwo"])

    def test_ctrl_c_stops_the_answer_and_the_chat_goes_on(self):
        words = [COMMAND, "chat", self.model, "--temp", "0", "--context", "8192", *CPU]
        with subprocess.Popen(words, stdin=self.theirs, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as chat:
            try:
                for _ in range(2):
                    os.write(self.ours, b"a\n")
                    self.assertRegex(chat.stdout.read(2), b"[a-z]{2}")
                    chat.send_signal(signal.SIGINT)
                    self.assertLess(len(chat.stdout.readline()), 4000)
                os.write(self.ours, b"\x04")
                self.assertEqual(chat.wait(20), 0)
            finally:
                chat.kill()
                os.close(self.theirs)


if __name__ == "__main__":
    main()
