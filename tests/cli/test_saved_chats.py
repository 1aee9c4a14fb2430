"""/save, /load and /reset."""

import json

from harness import CPU, CommandTest, main, tgraph


class SavedChats(CommandTest):
    def chat(self, *lines):
        return tgraph("chat", self.model, "-n", 6, "--temp", 0, "--system", "s", *CPU, input="\n".join(lines) + "\n")

    def test_a_loaded_chat_goes_on_as_it_would_have(self):
        saved = self.folder / "my chat.json"
        first, second, again = self.chat("a é", f"/save {saved}", "b", "/reset", "a é").stdout.split()
        self.assertEqual(again, first)
        turns = [("system", "s"), ("user", "a é"), ("assistant", first)]
        self.assertEqual(json.loads(saved.read_text()), [{"role": role, "content": text} for role, text in turns])
        saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n"))  # As Notepad saves it.
        self.assertEqual(self.chat(f"/load {saved}", "b", f"/save {saved}").stdout.split(), [second])
        self.assertEqual(len(json.loads(saved.read_text())), 5)

    def test_other_files_are_neither_loaded_nor_replaced(self):
        other = self.folder / "other.json"
        for text in (
            "notes",
            '{"a": 1}',
            '[{"role": "assistant", "content": "a"}]',
            '[{"role": "user", "content": "a"}]',
        ):
            other.write_text(text)
            self.assert_error(self.chat(f"/load {other}"), other)
            self.assert_error(self.chat(f"/save {other}"), other, "left as it is")
            self.assertEqual(other.read_text(), text)
        self.assert_error(self.chat("/save"), "name of a file")


if __name__ == "__main__":
    main()
