"""`plan --target` needs no GPU, and every real size of every stock family can run on every generation."""

import importlib
import os
import re
import sys
from pathlib import Path

import hollow_model
from harness import CommandTest, main, tgraph

SHARED_KIBIBYTES = {"sm_80": 163, "sm_86": 99, "sm_89": 99, "sm_90": 227, "sm_100": 227, "sm_120": 99}

# Decoding alone; drafts and small batches; a step with one token of each of many sequences; and prefill.
STEPS = [
    ("-p", 1),
    ("-p", 16, "--sequences", 16, "--snapshots", 16, "--cache-type", "q8_0"),
    ("-p", 1, "--sequences", 64, "--lowering", "kernels"),
    ("-p", 2048),
]


class Targets(CommandTest):
    def plan(self, model, target, *flags):
        """Planning refuses a stage that could not be launched. This checks that it has judged by the right limit."""
        plan = self.output("plan", model, "--target", target, *flags)
        needs = [int(size) for size in re.findall(r"needs +(\d+) bytes of shared memory", plan)]
        self.assertTrue(0 < max(needs) <= SHARED_KIBIBYTES[target] << 10)
        if "--lowering" not in flags and "\nrun      kernels" in plan:
            self.assertIn("\nfallback ", plan)
        return plan

    def test_quantised_models_decode_in_one_persistent_run(self):
        for name, sizes in hollow_model.MODELS.items():
            model = hollow_model.write(self.folder / "hollow.gguf", sizes, hollow_model.Q8_0)
            for target in SHARED_KIBIBYTES:
                with self.subTest(model=name, target=target):
                    plans = [self.plan(model, target, *step) for step in STEPS]
                    if name != "Llama-3.1-405B" or SHARED_KIBIBYTES[target] > 99:
                        self.assertEqual(re.findall(r"^run +(\w+)", plans[0], re.MULTILINE), ["persistent"])
                        self.assertNotIn("fallback", plans[0])

    def test_the_formats_that_need_the_most_shared_memory_run_on_the_gpu_with_the_least(self):
        for name, sizes in hollow_model.MODELS.items():
            for kind in (hollow_model.F16, hollow_model.IQ3_S, hollow_model.IQ1_M):
                model = hollow_model.write(self.folder / "hollow.gguf", sizes, kind)
                with self.subTest(model=name, type=kind[0]):
                    for step in STEPS[1::2]:
                        self.plan(model, "sm_89", *step)

    def test_the_benchmarks_presets(self):
        tools = Path(os.environ.get("TGRAPH_CONFORMANCE_DIR", "absent"), "..", "tools")
        sys.path.append(str(tools))
        try:
            synth = importlib.import_module("synth_gguf")
        except ImportError as missing:
            self.skipTest(f"it needs the conformance data and numpy: {missing}")
        stock = {sizes.architecture for sizes in hollow_model.MODELS.values()}
        stock |= {"deepseek2", "gemma4", "gpt-oss", "lfm2moe"}
        for name, preset in synth.PRESETS.items():
            table = list(synth.tensors(preset, preset.layers))
            with (self.folder / "preset.gguf").open("wb") as file:
                file.write(synth.gguf_header(synth.metadata(name, preset, preset.layers), table))
                for tensor in table:
                    if tensor.name == "rope_freqs.weight":
                        file.writelines(chunk.data for chunk in synth.chunks(tensor, 0))
                    else:
                        file.seek(tensor.nbytes, os.SEEK_CUR)
                    file.write(synth.padding(tensor.nbytes))
                file.truncate()
            if preset.arch not in stock:
                self.assert_error(tgraph("plan", file.name, "--target", "sm_90"), preset.arch, "is not supported")
                continue
            for target in SHARED_KIBIBYTES:
                with self.subTest(preset=name, target=target):
                    for step in STEPS[1:]:
                        self.plan(file.name, target, *step)

    def test_a_split_has_a_gpu_for_each_rank_and_an_estimate(self):
        model = hollow_model.write(self.folder / "split.gguf", hollow_model.MODELS["Qwen3-0.6B"], hollow_model.Q8_0)
        plan = self.plan(model, "sm_86", "--split", "1,1")
        self.assertIn("runs on  sm_86 (RTX 3090), persistent", plan)
        self.assertIn("rank 1 on GPU 1", plan)
        self.assertRegex(plan, r"estimate \d+ tokens a second, not measured: .* 14 exchanges")
        self.assertRegex(self.plan(model, "sm_86", "--split", ",".join(9 * "1")), "fallback .*over 8 ranks")

    def test_a_wrong_target_is_refused(self):
        self.assert_error(tgraph("plan", self.model, "--target", "sm_75"), "sm_75", "sm_80, sm_86")
        self.assert_error(tgraph("plan", self.model, "--target", "sm_89", "--device", "cpu"), "the CPU was asked for")
        self.assert_error(tgraph("plan", self.model, "--target", "sm_89", "--profile"), "--profile", status=2)


if __name__ == "__main__":
    main()
