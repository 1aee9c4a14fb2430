"""Each request chooses among the server's LoRA adapters."""

import tiny_model
from harness import CPU, main
from serving import ServerTest


class Adapters(ServerTest):
    def setUp(self):
        self.first, self.second = (tiny_model.write_adapter(self.folder / f"{seed}.gguf", seed) for seed in (1, 2))

    def alone(self, *flags):
        return self.output("run", self.model, "a b c", "--raw", "-n", 12, "--temp", 0, *CPU, *flags).strip()

    def served(self, server, **body):
        return server.json("/completion", {"prompt": "a b c", "n_predict": 12, "temperature": 0} | body)[
            "content"
        ].strip()

    def test_a_request_has_the_servers_scales_or_its_own(self):
        flags = ("--lora-scaled", f"{self.first}:0.5", "--lora", self.second)
        server = self.serve(*flags)
        listed = [{"id": 0, "path": str(self.first), "scale": 0.5}, {"id": 1, "path": str(self.second), "scale": 1}]
        self.assertEqual(server.json("/lora-adapters"), listed)
        answers = [self.served(server), self.served(server, lora=[{"id": 0, "scale": 2}]), self.served(server, lora=[])]
        self.assertEqual(answers, [self.alone(*flags), self.alone("--lora-scaled", f"{self.first}:2"), self.alone()])
        self.assertEqual(len(set(answers)), 3)
        self.assert_refused(
            server.call("/completion", {"prompt": "a", "lora": [{"id": 2, "scale": 1}]}), 400, "lora[0].id"
        )

    def test_adapters_can_wait_to_be_named(self):
        server = self.serve("--lora", f"{self.first},{self.second}", "--lora-init-without-apply")
        self.assertEqual(self.served(server), self.alone())
        self.assertEqual(self.served(server, lora=[{"id": 1, "scale": 1}]), self.alone("--lora", self.second))


if __name__ == "__main__":
    main()
