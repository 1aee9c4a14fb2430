"""libtgraph.so, from C and as another language's foreign-function interface sees it."""

import ctypes
import re
import subprocess
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path

from harness import COMMAND, CommandTest, main

LIBRARY = Path(COMMAND).parents[1] / "bindings/c/libtgraph.so"
HEADER = Path(__file__).parents[2] / "include/tgraph/tgraph.h"
BAD_ARGUMENT, BAD_FILE, CONTEXT_FULL, CANCELLED = 0, 1, 2, 4


class ShortRequest(ctypes.Structure):
    """As a version of the header with fewer members would have it."""

    _fields_ = (("size", c_size_t), ("prompt", c_char_p))


class ShortOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("device", c_int32), ("context", c_int32))


class EventStart(ctypes.Structure):
    _fields_ = (("request", c_uint64), ("state", c_int32), ("token", c_int32), ("text", c_char_p))


class Library(CommandTest):
    def setUp(self):
        self.c = ctypes.CDLL(LIBRARY)
        for name in ("engine_load", "submit", "cancel", "poll", "tokenize", "detokenize"):
            getattr(self.c, f"tgraph_{name}").restype = c_void_p
        self.c.tgraph_error_get_message.restype = c_char_p
        self.engine = c_void_p()
        self.assertIsNone(self.c.tgraph_engine_load(bytes(self.model), None, byref(self.engine)))
        self.addCleanup(self.c.tgraph_engine_free, self.engine)

    def assert_fails(self, error, kind, cause):
        self.assertIn(cause, self.c.tgraph_error_get_message(c_void_p(error)).decode())
        self.assertEqual(self.c.tgraph_error_get_kind(c_void_p(error)), kind)
        self.c.tgraph_error_free(c_void_p(error))

    def submit(self, prompt, size=ctypes.sizeof(ShortRequest)):  # noqa: B008
        return self.c.tgraph_submit(self.engine, byref(ShortRequest(size, prompt)), None)

    def poll(self):
        events, count = ctypes.POINTER(EventStart)(), c_size_t()
        self.assertIsNone(self.c.tgraph_poll(self.engine, byref(events), byref(count)))
        return events[0]

    def test_it_exports_the_header_and_nothing_else(self):
        listing = subprocess.run(["nm", "-D", "--defined-only", LIBRARY], capture_output=True, text=True, check=True)
        declared = set(re.findall(r"\b(tgraph_\w+)\(", HEADER.read_text()))
        self.assertEqual({line.split()[-1] for line in listing.stdout.splitlines()}, declared)

    def test_the_example_answers_as_the_command_does(self):
        example = subprocess.run(
            [Path(COMMAND).with_name("chat_in_c"), self.model, "a b"], capture_output=True, text=True, check=True
        )
        self.assertEqual(example.stdout, self.output("run", self.model, "a b", "-n", 200, "--temp", 0))

    def test_every_device_of_the_header_can_be_asked_for(self):
        def failure_on(device):
            engine, options = c_void_p(), ShortOptions(ctypes.sizeof(ShortOptions), device, -1)
            return self.c.tgraph_engine_load(bytes(self.model), byref(options), byref(engine))

        count = len(re.search(r"enum tgraph_device \{(.*)\}", HEADER.read_text())[1].split(","))
        self.assert_fails(failure_on(count), BAD_ARGUMENT, "is not a device")
        for device in range(count):
            error = c_void_p(failure_on(device))
            self.assertNotIn(b"is not a device", self.c.tgraph_error_get_message(error))
            self.c.tgraph_error_free(error)

    def test_a_request_runs_until_it_is_cancelled(self):
        self.assertIsNone(self.submit(b"a"))
        self.assertRegex(self.poll().text, b"^[a-z]$")
        self.assertIsNone(self.c.tgraph_cancel(self.engine, c_uint64(0)))
        self.assertEqual(self.poll().state, CANCELLED)

    def test_tokens_fill_the_room_that_there_is(self):
        ids, text, count = (c_int32 * 9)(), ctypes.create_string_buffer(9), c_size_t()
        self.c.tgraph_tokenize(self.engine, b"abc", c_size_t(3), False, ids, c_size_t(3), byref(count))
        self.assertEqual((count.value, ids[:4]), (4, [*self.tokens("abc")[:3], 0]))
        self.c.tgraph_detokenize(self.engine, ids, c_size_t(3), text, c_size_t(9), byref(count))
        self.assertEqual((count.value, text.value), (2, b"ab"))

    def test_errors_have_kinds(self):
        self.assert_fails(self.c.tgraph_engine_load(b"/absent", None, byref(c_void_p())), BAD_FILE, "/absent")
        self.assert_fails(self.c.tgraph_engine_load(None, None, byref(c_void_p())), BAD_ARGUMENT, "path is null")
        self.assert_fails(self.submit(None), BAD_ARGUMENT, "one of a prompt")
        self.assert_fails(self.submit(b"a", size=0), BAD_ARGUMENT, "sizeof")
        self.assert_fails(self.submit(b"a" * 5000), CONTEXT_FULL, "4096")


if __name__ == "__main__":
    main()
