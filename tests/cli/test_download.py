"""tools/download_model.sh, against a mock hub on the loopback interface."""

import os
import random
import shutil
import subprocess
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from harness import main, skip

SCRIPT = Path(__file__).resolve().parents[2] / "tools" / "download_model.sh"
PREFIX = "/owner/name/resolve/main/"
WEIGHTS = random.Random(1).randbytes(100_000)
FILES = {
    "config.json": b"{}",
    "generation_config.json": b"{ }",
    "tokenizer_config.json": b"{  }",
    "tokenizer.json": b"{   }",
    "model.safetensors": WEIGHTS,
}


class Hub(BaseHTTPRequestHandler):
    """Redirects each file to a store, as the real hub does."""

    def do_GET(self):
        if self.path.startswith(PREFIX):
            return self.answer(302, b"Found", {"Location": "/store/" + self.path.removeprefix(PREFIX)})
        name = self.path.removeprefix("/store/")
        if name not in self.server.files:
            return self.answer(404, b"<html>Not found</html>", {})
        content, wanted = self.server.files[name], self.headers["Range"]
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted and self.server.serves_ranges else 0
        self.server.requests.append((name, start))
        if start >= len(content):
            return self.answer(416, b"", {"Content-Range": f"bytes */{len(content)}"})
        if start:
            extent = f"bytes {start}-{len(content) - 1}/{len(content)}"
            return self.answer(206, content[start:], {"Content-Range": extent})
        return self.answer(200, content, {})

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: self.server.most_bytes])

    def log_message(self, *_):
        pass


class Download(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name, "a model")
        self.hub = HTTPServer(("127.0.0.1", 0), Hub)
        self.hub.files, self.hub.requests, self.hub.most_bytes, self.hub.serves_ranges = dict(FILES), [], None, True
        threading.Thread(target=self.hub.serve_forever, args=(0.01,)).start()
        self.addCleanup(self.hub.server_close)
        self.addCleanup(self.hub.shutdown)

    def download(self, status=0):
        self.hub.requests.clear()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{self.hub.server_port}/", "no_proxy": "127.0.0.1"}
        words = ["bash", SCRIPT, "owner/name", self.folder]
        result = subprocess.run(words, env=os.environ | settings, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr

    def saved(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def leave_part(self, content):
        self.folder.mkdir()
        (self.folder / "model.safetensors.part").write_bytes(content)

    def test_a_second_run_fetches_nothing(self):
        self.download()
        self.assertEqual(self.saved(), FILES)
        self.download()
        self.assertEqual(self.hub.requests, [])

    def test_a_dropped_connection_is_resumed_at_once(self):
        self.hub.most_bytes = 60_000
        self.download()
        self.assertEqual(self.saved(), FILES)
        self.assertEqual(self.hub.requests[-2:], [("model.safetensors", 0), ("model.safetensors", 60_000)])

    def test_an_unfinished_file_never_looks_whole_and_the_next_run_resumes_it(self):
        self.hub.most_bytes = 1000
        self.assertIn("again to resume", self.download(status=1))
        self.assertNotIn("model.safetensors", self.saved())
        kept = len(self.saved()["model.safetensors.part"])
        self.hub.most_bytes = None
        self.download()
        self.assertEqual(self.saved(), FILES)
        self.assertEqual(self.hub.requests, [("model.safetensors", kept)])
        self.assertGreater(kept, 0)

    def test_a_server_without_ranges_starts_the_file_again(self):
        self.leave_part(WEIGHTS[:1000])
        self.hub.serves_ranges = False
        self.download()
        self.assertEqual(self.saved(), FILES)

    def test_a_part_longer_than_the_file_is_discarded(self):
        self.leave_part(bytes(200_000))
        self.download()
        self.assertEqual(self.saved(), FILES)

    def test_an_error_page_is_not_saved(self):
        del self.hub.files["model.safetensors"]
        self.assertIn("model.safetensors: HTTP status 404", self.download(status=1))
        self.assertEqual(self.saved(), self.hub.files)

    def test_the_generation_config_is_optional(self):
        del self.hub.files["generation_config.json"]
        self.download()
        self.assertEqual(self.saved(), self.hub.files)


if __name__ == "__main__":
    if not shutil.which("curl"):
        skip("curl is not installed")
    main()
