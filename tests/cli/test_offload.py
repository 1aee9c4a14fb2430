"""`plan --target` shows what leaves a GPU that is too small."""

import re

import hollow_model
from harness import CommandTest, main, tgraph

CUDA_MEBIBYTES = 768


class Offload(CommandTest):
    def write(self, name):
        return hollow_model.write(self.folder / "hollow.gguf", hollow_model.MODELS[name], hollow_model.Q8_0)

    def plan(self, model, *flags):
        """The mebibytes on the GPU, the layers on the CPU, and the layers whose experts are in host memory."""
        text = self.output("plan", model, "--target", "sm_89", *flags)
        patterns = (r"memory +([\d.]+) MiB", r"the CPU runs (\d+)", r"holds the experts of (\d+)")
        return [float(found[1]) if (found := re.search(pattern, text)) else 0 for pattern in patterns]

    def test_experts_leave_first_and_no_more_than_must(self):
        model = self.write("Qwen3-30B-A3B")
        kinds = set()
        for budget in range(1400, 6400, 350):
            with self.subTest(budget=budget):
                used, on_cpu, in_host = self.plan(
                    model, "-c", 4096, "--batch", 512, "--gpu-memory", f"{budget}M", "--cached-experts", 0
                )
                self.assertLessEqual(used + CUDA_MEBIBYTES, budget)
                kinds.add((on_cpu > 0, in_host > 0))
                if in_host:
                    more = ("-ngl", int(hollow_model.LAYERS - on_cpu), "-ncmoe", int(on_cpu + in_host - 1))
                    self.assertGreater(self.plan(model, "-c", 4096, "--batch", 512, *more)[0] + CUDA_MEBIBYTES, budget)
        self.assertEqual(kinds, {(True, True), (False, True), (False, False)})

    def test_the_rest_of_the_budget_caches_experts(self):
        model = self.write("Qwen3-30B-A3B")
        flags = ("plan", model, "--target", "sm_89", "-c", 4096, "--batch", 512)
        cached = int(re.search(r"with (\d+) of each cached", self.output(*flags, "--gpu-memory", "4G"))[1])
        used, _, in_host = self.plan(model, *flags[4:], "--gpu-memory", "4G")
        self.assertLessEqual(used + CUDA_MEBIBYTES, 4096)
        more = self.plan(model, *flags[4:], "-ncmoe", int(in_host), "--cached-experts", cached + 1)
        self.assertGreater(more[0] + CUDA_MEBIBYTES, 4096)
        self.assertNotIn("cached", self.output(*flags, "-cmoe"))

    def test_a_dense_model_leaves_layers_to_the_cpu(self):
        model = self.write("Llama-3.1-8B")
        used, on_cpu, in_host = self.plan(model, "--gpu-memory", "2G")
        self.assertLessEqual(used + CUDA_MEBIBYTES, 2048)
        self.assertTrue(0 < on_cpu < hollow_model.LAYERS and in_host == 0)
        text = self.output("plan", model, "--target", "sm_89", "-ngl", 4)
        self.assertIn("rank 0 on the CPU, layers 0 to 1", text)
        self.assertIn("rank 1 on GPU 0, layers 2 to 5", text)
        self.assertNotIn("estimate", text)
        self.assert_error(tgraph("plan", model, "--target", "sm_89", "--gpu-memory", "1G"), "budget is 1024 MiB")

    def test_the_context_grows_only_while_all_fits(self):
        model = self.write("Llama-3.1-8B")
        used, on_cpu, _ = self.plan(model, "--gpu-memory", "3.75GiB")
        self.assertEqual(on_cpu, 0)
        self.assertTrue(self.plan(model, "-c", 4096)[0] < used <= 3840 - CUDA_MEBIBYTES)

    def test_llama_cpps_flags(self):
        model = self.write("Qwen3-30B-A3B")
        self.assertEqual(self.plan(model, "-ngl", 99, "--n-cpu-moe", 2)[1:], [0, 2])
        self.assertEqual(self.plan(model, "-ngl", "all", "-cmoe")[1:], [0, hollow_model.LAYERS])
        self.assertEqual(self.plan(model, "-ngl", 5, "-ncmoe", 3)[1:], [1, 2])

    def test_a_size_needs_its_unit(self):
        for size in ("12", "12T", "-1G", "nanG"):
            self.assert_error(tgraph("plan", self.model, f"--gpu-memory={size}"), "--gpu-memory", status=2)


if __name__ == "__main__":
    main()
