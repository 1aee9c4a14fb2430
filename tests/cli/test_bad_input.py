"""Bad files and inputs get one message that names the file and the cause."""

import os
import resource

import tiny_model
from harness import CPU, CommandTest, main, tgraph


class BadModels(CommandTest):
    def assert_refused(self, path, *causes):
        for command, *flags in (["run", "-p", "a"], ["logits", "--tokens", "1", "--out", os.devnull], ["plan"]):
            with self.subTest(command):
                self.assert_error(tgraph(command, path, *flags, *CPU), path, *causes)

    def file(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def test_missing_file(self):
        self.assert_refused(self.folder / "absent.gguf", "No such file")

    def test_folder_without_a_model(self):
        (self.folder / "empty").mkdir()
        self.assert_refused(self.folder / "empty", ".json")

    def test_folder_of_gguf_files_until_it_has_two(self):
        (download := self.folder / "download").mkdir()
        tiny_model.write(download / "one.gguf", {"general.sampling.top_k": 1})
        answers = {self.output("run", download, "-p", "a", "-n", 20, "--seed", seed, *CPU) for seed in (1, 2)}
        self.assertEqual(len(answers), 1)
        tiny_model.write(download / "two.gguf")
        self.assert_refused(download, "one.gguf", "two.gguf")

    def test_adapter(self):
        changes = tiny_model.NO_TOKENIZER | {"general.type": "adapter"}
        self.assert_refused(tiny_model.write(self.folder / "file.gguf", changes), "LoRA adapter")

    def test_truncated_file(self):
        whole = self.model.read_bytes()
        for length in (10, 1000, len(whole) - 1):
            self.assert_refused(self.file("cut.gguf", whole[:length]), "incomplete")

    def test_web_page(self):
        self.assert_refused(self.file("page.gguf", b"<!DOCTYPE html>\n<html><body>Sign in</body></html>\n"), "web page")

    def test_lfs_pointer(self):
        pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 4140373120\n"
        self.assert_refused(self.file("pointer.gguf", pointer), "LFS pointer")

    def test_missing_shard(self):
        first = tiny_model.write(self.folder / "part-00001-of-00002.gguf", {"split.no": 0, "split.count": 2})
        self.assert_error(tgraph("plan", first, *CPU), "part-00002-of-00002.gguf", "shard")

    def test_unsupported_architecture(self):
        path = tiny_model.write(self.folder / "other.gguf", {"general.architecture": "abacus"})
        self.assert_refused(path, "architecture", "abacus")

    def test_unsupported_weight_format(self):
        self.assert_refused(tiny_model.write(self.folder / "integers.gguf", matrix_type=25), "I16")

    def test_settings_that_disagree_with_the_tensors(self):
        self.assert_refused(tiny_model.write(self.folder / "deep.gguf", {"llama.block_count": 3}), "blk.2.")

    def test_missing_tokenizer(self):
        path = tiny_model.write(self.folder / "bare.gguf", tiny_model.NO_TOKENIZER)
        self.assert_error(tgraph("run", path, "-p", "a", *CPU), path, "tokenizer")

    def test_unknown_pre_tokenizer(self):
        changes = {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "novel", "tokenizer.ggml.merges": ["a b"]}
        path = tiny_model.write(self.folder / "novel.gguf", changes)
        self.assert_error(tgraph("tokenize", path, "-p", "a"), path, "pre-tokenizer", "novel")

    def test_unknown_chat_template_until_a_format_is_named(self):
        path = tiny_model.write(self.folder / "odd.gguf", {"tokenizer.chat_template": "{{ messages | reverse }}"})
        for command, *flags in (["chat"], ["run", "-p", "a"]):
            self.assert_error(tgraph(command, path, *flags, *CPU), path, "template", "chatml")
        self.output("run", path, "--chat-format", "chatml", "-p", "a", "-n", 1, *CPU)
        self.assert_error(tgraph("run", path, "-p", "a", *CPU), "--raw")
        self.output("run", path, "--raw", "-p", "a", "-n", 1, *CPU)


class BadInputs(CommandTest):
    def test_token_id_out_of_range_leaves_no_file(self):
        out, size = self.folder / "never.f32", len(tiny_model.PIECES)
        result = tgraph("logits", self.model, "--tokens", f"1,{size}", "--out", out, *CPU)
        self.assert_error(result, self.model, f"token id {size}", "out of range")
        self.assertFalse(out.exists())

    def test_input_longer_than_the_context(self):
        for command, *flags in (
            ["run", "-p", "a" * 20],
            ["chat"],
            ["logits", "--tokens", ",".join("1" * 17), "--out", os.devnull],
            ["bench", "-p", 0, "-n", 8, "-d", 9],
        ):
            result = tgraph(command, self.model, *flags, "--context", 16, *CPU, input="a" * 20)
            self.assert_error(result, self.model, "context of 16")

    def test_prompt_longer_than_the_trained_length(self):
        result = tgraph("run", self.model, "-p", "a" * tiny_model.TRAINED_LENGTH, *CPU)
        self.assert_error(result, self.model, f"context of {tiny_model.TRAINED_LENGTH}", "trained")

    def test_too_little_memory(self):
        path = tiny_model.write(self.folder / "long.gguf", {"llama.context_length": 2**30})
        result = tgraph("bench", path, "--context", 2**24, "--sequences", 4096, *CPU)  # A cache of 16 TiB.
        self.assert_error(result, path, "memory")

    def test_unreadable_text_file(self):
        absent = self.folder / "absent.txt"
        self.assert_error(tgraph("perplexity", self.model, "-f", absent, *CPU), absent, "No such file")
        self.assert_error(tgraph("tokenize", self.model, "-f", self.folder), self.folder, "Is a directory")

    def test_nothing_to_predict(self):
        self.assert_error(tgraph("perplexity", self.model, "-f", os.devnull, *CPU), os.devnull, "too short")

    def test_cuda_without_a_visible_gpu(self):
        result = tgraph("run", self.model, "-p", "a", "--device", "cuda", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
        self.assert_error(result)
        self.assertRegex(result.stderr, "CUDA|GPU")


class FailedWrites(CommandTest):
    def test_closed_pipe(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        result = tgraph("run", self.model, "-p", "a", "--temp", 0, *CPU, stdout=writer)
        self.assert_error(result, "standard output", "Broken pipe")

    def test_full_standard_output(self):
        with open("/dev/full", "wb") as full:
            for words in (["--help"], ["tokenize", self.model, "-p", "a"], ["plan", self.model, *CPU]):
                self.assert_error(tgraph(*words, stdout=full), "standard output", "No space")

    def test_a_logits_file_that_cannot_be_finished_is_removed(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        out = self.folder / "short.f32"
        for tokens in ("1", ",".join("1" * 50)):  # The first fails only when the file is closed.
            result = tgraph("logits", self.model, "--tokens", tokens, "--out", out, *CPU, preexec_fn=limit_file_size)
            self.assert_error(result, out, "File too large")
            self.assertFalse(out.exists())


if __name__ == "__main__":
    main()
