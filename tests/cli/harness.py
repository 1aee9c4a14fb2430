"""What the command's tests share. Each is a script whose first argument is the path of the tgraph command."""

import subprocess
import sys
import tempfile
import unittest
from array import array
from pathlib import Path

import tiny_model

COMMAND = sys.argv[1]
CPU = ("--device", "cpu", "--threads", "1")


def tgraph(*words, **options):
    options = {"stdout": subprocess.PIPE, "input": ""} | options
    return subprocess.run([COMMAND, *map(str, words)], stderr=subprocess.PIPE, encoding="utf-8", check=False, **options)


def skip(reason):
    print("Skipped:", reason)
    sys.exit(77)


def compute_capability():
    """Of the first GPU, or 0. It does not ask tgraph, so that a broken back end cannot pass for a missing GPU."""
    try:
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        return float(subprocess.run(query, capture_output=True, check=True).stdout.split()[0])
    except (OSError, subprocess.CalledProcessError, IndexError, ValueError):
        return 0


class CommandTest(unittest.TestCase):
    """Has a scratch `folder` with a tiny `model` in it."""

    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        cls.model = tiny_model.write(cls.folder / "tiny.gguf")

    def output(self, *words, **options):
        result = tgraph(*words, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def tokens(self, text):
        return [int(word) for word in self.output("tokenize", self.model, "-p", text).split(",")]

    def logits(self, tokens, *flags, model=None):
        """A row for each token."""
        out = self.folder / "logits.f32"
        ids = ",".join(map(str, tokens))
        self.assertEqual(self.output("logits", model or self.model, "--tokens", ids, "--out", out, *CPU, *flags), "")
        values, width = array("f", out.read_bytes()), len(tiny_model.PIECES)
        self.assertEqual(len(values), len(tokens) * width)
        return [values[start : start + width] for start in range(0, len(values), width)]

    def assert_error(self, result, *causes, status=1):
        """One message that holds each of `causes`, and no result."""
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertFalse(result.stdout)
        self.assertRegex(result.stderr, "^tgraph: ")
        self.assertEqual(result.stderr.count("tgraph: "), 1, result.stderr)
        for cause in causes:
            self.assertIn(str(cause), result.stderr)


def main():
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
