"""The command loses no file: neither the model's nor an earlier result. And it notices when the model changes."""

import os
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import tiny_model
from harness import COMMAND, CPU, CommandTest, main, tgraph

ROW_BYTES = 4 * len(tiny_model.PIECES)
LONG_INPUT = ",".join("5" * 8000)


class FileTest(CommandTest):
    """Each test has an empty `work` folder, in which it may write `out`."""

    def setUp(self):
        self.work = Path(tempfile.mkdtemp(dir=self.folder))
        self.out = self.work / "out"

    def write_logits(self, out, model=None, tokens="1,2", **options):
        return tgraph("logits", model or self.model, "--tokens", tokens, "--out", out, *CPU, **options)

    def start(self, *words):
        def take_signals():
            for number in (signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)

        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([COMMAND, *map(str, words), *CPU], preexec_fn=take_signals, text=True, **pipes)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def start_long_logits(self, model):
        """Returns once some of the result is written."""
        process = self.start("logits", model, "--tokens", LONG_INPUT, "--batch", 1, "--out", self.out)
        while not any(path.stat().st_size for path in self.work.glob(".*")):
            self.assertIsNone(process.poll())
            time.sleep(0.002)
        return process


class ModelIsSpared(FileTest):
    def assert_spared(self, model, victim, out=None):
        before = victim.read_bytes()
        self.assert_error(self.write_logits(out or victim, model), "--out would overwrite")
        self.assertEqual(victim.read_bytes(), before)

    def test_under_any_name(self):
        (self.work / "soft").symlink_to(self.model)
        os.link(self.model, self.work / "hard")
        for name in (self.model, self.work / "soft", self.work / "hard", self.work / ".." / self.model.name):
            self.assert_spared(self.model, self.model, name)
            self.assert_spared(name, self.model)

    def test_every_shard(self):
        shards = [shutil.copy(self.model, self.work / f"m-0000{number}-of-00003.gguf") for number in (1, 2, 3)]
        for victim in shards:
            self.assert_spared(shards[1], victim)

    def test_every_file_of_a_folder(self):
        model = self.work / "model"
        (model / "1_Pooling").mkdir(parents=True)
        (model / "model.safetensors").symlink_to("../blob")  # As in Hugging Face's cache.
        for victim in (self.work / "blob", model / "tokenizer.json", model / "1_Pooling" / "config.json"):
            victim.write_text("{}")
            self.assert_spared(model, victim)

    def test_through_standard_output(self):
        before = self.model.read_bytes()
        with self.model.open("ab") as stream:
            self.assert_error(self.write_logits("/dev/stdout", stdout=stream), "--out would overwrite")
        self.assertEqual(self.model.read_bytes(), before)


class WholeOrNothing(FileTest):
    def setUp(self):
        super().setUp()
        self.out.write_text("earlier")

    def assert_untouched(self):
        self.assertEqual(list(self.work.iterdir()), [self.out])
        self.assertEqual(self.out.read_text(), "earlier")

    def test_success_replaces_the_file_and_keeps_its_mode(self):
        self.out.chmod(0o600)
        self.assertEqual(self.write_logits(self.out).returncode, 0)
        self.assertEqual(list(self.work.iterdir()), [self.out])
        self.assertEqual((self.out.stat().st_size, self.out.stat().st_mode & 0o777), (2 * ROW_BYTES, 0o600))

    def test_a_failure_keeps_the_earlier_file(self):
        self.assert_error(self.write_logits(self.out, tokens="1,99999"), 99999)
        self.assert_untouched()

    def test_logits_that_are_not_numbers_are_a_failure(self):
        damaged = self.folder / "damaged.gguf"
        damaged.write_bytes(self.model.read_bytes()[:-4] + struct.pack("<f", float("nan")))
        self.assert_error(self.write_logits(self.out, damaged), damaged, "finite")
        self.assert_untouched()

    def test_a_signal_keeps_the_earlier_file(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            process = self.start_long_logits(self.model)
            process.send_signal(number)
            self.assertEqual(process.wait(), -number)
            self.assert_untouched()

    def test_a_model_that_is_cut_keeps_the_earlier_file(self):
        model = shutil.copy(self.model, self.folder / "cut.gguf")
        process = self.start_long_logits(model)
        os.truncate(model, 0)
        self.assertEqual(process.wait(), 1)
        self.assertIn(f"{model}: the file changed", process.stderr.read())
        self.assert_untouched()


class OtherDestinations(FileTest):
    def test_a_link_stays_and_its_target_is_written(self):
        link = self.work / "link"
        link.symlink_to("out")
        for tokens in ("1", "1,2"):  # The target exists only the second time.
            self.assertEqual(self.write_logits(link, tokens=tokens).returncode, 0)
            self.assertTrue(link.is_symlink())
            self.assertEqual(self.out.stat().st_size, len(tokens.split(",")) * ROW_BYTES)

    def test_standard_output_is_continued(self):
        self.out.write_text("head")
        with self.out.open("ab") as stream:
            self.assertEqual(self.write_logits("/dev/stdout", stdout=stream).returncode, 0)
        self.assertEqual(self.out.stat().st_size, 4 + 2 * ROW_BYTES)

    def test_a_named_pipe_stays_a_pipe(self):
        os.mkfifo(self.out)
        process = self.start("logits", self.model, "--tokens", "1,2", "--out", self.out)
        self.assertEqual(len(self.out.read_bytes()), 2 * ROW_BYTES)
        self.assertEqual(process.wait(), 0)
        self.assertTrue(self.out.is_fifo())

    def test_a_place_that_cannot_be_written_is_named(self):
        self.out.symlink_to("out")
        absent = self.work / "absent" / "out"
        for out, cause in ((self.work, "Is a directory"), (absent, "No such file"), (self.out, "symbolic links")):
            self.assert_error(self.write_logits(out), out, cause)


class ModelChanges(FileTest):
    def second_turn(self, change):
        model = shutil.copy(self.model, self.work / "model.gguf")
        os.utime(model, (0, 0))
        process = self.start("chat", model, "--temp", 0, "-n", 4)
        print("Hi", file=process.stdin, flush=True)
        self.assertTrue(process.stdout.readline())
        change(model)
        output, errors = process.communicate("More\n")
        return subprocess.CompletedProcess([], process.returncode, output.strip(), errors)

    def test_a_file_that_is_cut_rewritten_or_replaced_is_named(self):
        other = self.model.read_bytes()[:-4] + struct.pack("<f", 9)

        def replace(model):
            self.out.write_bytes(other)
            self.out.replace(model)

        for change in (lambda model: os.truncate(model, 0), lambda model: model.write_bytes(other), replace):
            self.assert_error(self.second_turn(change), "model.gguf: the file changed")

    def test_a_removed_file_still_serves(self):
        result = self.second_turn(os.remove)
        self.assertEqual((result.returncode, len(result.stdout)), (0, 4))


if __name__ == "__main__":
    main()
