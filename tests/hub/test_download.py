"""Models by name, from a mock of the hub on loopback."""

import hashlib
import json
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from harness import CPU, CommandTest, main, tgraph

NAME, COMMIT, TOKEN = "owner/model", "ab" * 20, "hf_secret"


def entry_for(path, data):
    entry = {
        "type": "file",
        "path": path,
        "size": len(data),
        "oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest(),
    }
    return entry | ({"lfs": {"oid": hashlib.sha256(data).hexdigest()}} if len(data) > 1000 else {})


class Handler(BaseHTTPRequestHandler):
    """The hub redirects each file to a store on another port, as the real one does to another host."""

    def do_GET(self):
        test, path = self.server.test, unquote(self.path)
        is_store = self.server is test.store
        test.seen.append((is_store, path, self.headers["Authorization"], self.headers["Range"]))
        if is_store:
            return self.send_file(test, test.files[path[1:]])
        if test.status != 200 or NAME not in path:
            return self.answer(test.status if test.status != 200 else 404, b"No")
        if "/revision/" in path:
            return self.answer(200, json.dumps({"sha": COMMIT}).encode())
        if "/tree/" in path:
            return self.answer(200, json.dumps([entry_for(*file) for file in test.files.items()]).encode())
        return self.answer(
            302, b"Found", Location=f"http://127.0.0.1:{test.store.server_port}{self.path.split(COMMIT)[1]}"
        )

    def send_file(self, test, data):
        fault = test.faults.pop(0) if test.faults else None
        first = int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "no ranges" else 0
        if fault == "down":
            return self.answer(503, b"Later")
        body = data[first:-1] + b"?" if fault == "damage" else data[first:]
        ranges = {"Content-Range": f"bytes {first}-{len(data) - 1}/{len(data)}"} if first else {}
        return self.answer(206 if first else 200, body, 5000 if fault == "cut" else None, **ranges)

    def answer(self, status, body, end=None, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:end])

    def log_message(self, *_):
        pass


class Download(CommandTest):
    def setUp(self):
        self.hub, self.store = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        for server in (self.hub, self.store):
            server.test = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            self.addCleanup(server.server_close)
            self.addCleanup(server.shutdown)
        self.weights = self.model.read_bytes()
        self.files, self.faults, self.seen, self.status = {"m-Q4_K_M.gguf": self.weights}, [], [], 200
        self.home = Path(tempfile.mkdtemp(dir=self.folder))
        self.repository = self.home / "hub/models--owner--model"

    def tgraph(self, *words, **more):
        own = {"HF_HOME": str(self.home), "HF_ENDPOINT": f"http://127.0.0.1:{self.hub.server_port}/", "no_proxy": "*"}
        outer = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        return tgraph(*words, env=outer | own | more, cwd=self.home)

    def fetched(self, name=NAME, *flags, **more):
        result = self.tgraph("download", name, *flags, **more)
        self.assertEqual(result.returncode, 0, result.stderr)
        return Path(result.stdout.strip())

    def transfers(self):
        return [first for is_store, _, _, first in self.seen if is_store]

    def test_a_model_runs_by_name_and_is_fetched_once(self):
        flags = ("a", "-n", 4, "--temp", 0, *CPU)
        for words in ((NAME,), ("-hf", f"{NAME}:q4_k_m")):
            self.assertEqual(self.tgraph("run", *words, *flags).stdout, self.output("run", self.model, *flags))
        self.assertEqual(self.transfers(), [None])

    def test_the_cache_has_hugging_faces_layout(self):
        self.assertEqual(self.fetched(), self.repository / "snapshots" / COMMIT / "m-Q4_K_M.gguf")
        self.assertEqual(os.readlink(self.fetched()), f"../../blobs/{hashlib.sha256(self.weights).hexdigest()}")
        self.assertEqual((self.repository / "refs/main").read_text(), COMMIT)

    def test_only_the_files_of_one_model_are_fetched(self):
        shards = [f"Q8_0/m-Q8_0-0000{index}-of-00002.gguf" for index in (1, 2)]
        folder = ["config.json", "tokenizer.json", "model.safetensors", "chat_template.jinja"]
        others = [
            "m-BF16.gguf",
            "m F16.gguf",
            "mmproj-F16.gguf",
            "onnx/config.json",
            "consolidated.safetensors",
            "README.md",
        ]
        self.files |= {path: path.encode() for path in shards + folder + others}
        self.assertEqual(sorted(path.name for path in self.fetched().iterdir()), sorted(folder))
        self.assertEqual(self.fetched(f"{NAME}:F16").read_text(), "m F16.gguf")
        self.assertEqual(self.fetched(NAME, "--hf-file", "m-BF16.gguf").read_text(), "m-BF16.gguf")
        self.assertEqual(sorted(path.read_text() for path in self.fetched(f"{NAME}:Q8_0").parent.iterdir()), shards)
        self.assert_error(self.tgraph("download", f"{NAME}:Q4_K"), "Q4_K;", "m-Q4_K_M", "m-BF16")

    def test_a_broken_transfer_is_resumed_also_by_a_later_run(self):
        self.faults = ["cut", "cut", "down", "down", "down"]
        self.assert_error(self.tgraph("download", NAME), NAME, "again")
        self.assertFalse((self.repository / "snapshots").exists())
        self.assertEqual(self.fetched().read_bytes(), self.weights)
        self.assertEqual(self.transfers(), [None, "bytes=5000-", *["bytes=10000-"] * 4])

    def test_a_store_may_ignore_ranges(self):
        self.faults = ["cut", "no ranges"]
        self.assertEqual(self.fetched().read_bytes(), self.weights)

    def test_a_damaged_file_is_dropped(self):
        for name, data in (("large", self.weights), ("small", b"GGUF")):
            self.files, self.faults = {f"{name}.gguf": data}, ["damage"]
            self.assert_error(self.tgraph("download", NAME), f"{name}.gguf", "hash")
            self.assertEqual(self.fetched().read_bytes(), data)

    def test_the_token_goes_only_to_the_hub(self):
        (self.home / "token").write_text("hf_stored\n")
        for token, more in ((TOKEN, {"HF_TOKEN": TOKEN}), ("hf_stored", {})):
            self.files, self.seen = {f"{token}.gguf": token.encode()}, []
            self.fetched(**more)
            self.assertEqual(
                {(is_store, key) for is_store, _, key, _ in self.seen}, {(False, f"Bearer {token}"), (True, None)}
            )

    def test_the_cache_serves_without_the_hub(self):
        self.assert_error(self.tgraph("download", NAME, HF_HUB_OFFLINE="1"), "HF_HUB_OFFLINE")
        path = self.fetched()
        self.status = 503
        self.assertEqual(self.fetched(), path)
        self.seen = []
        self.assertEqual(self.fetched(HF_HUB_OFFLINE="1"), path)
        self.assertEqual(self.seen, [])
        self.assert_error(self.tgraph("download", f"{NAME}:Q8_0"), "not in", "503")

    def test_refusals_and_bad_listings_name_their_cause(self):
        self.assert_error(self.tgraph("download", "owner/other"), "owner/other", "404", "HF_TOKEN")
        self.assert_error(self.tgraph("download", "model"), "OWNER/NAME")
        for path in ("../outside.gguf", "/outside.gguf", "a/../../outside.gguf"):
            self.files = {path: b"GGUF"}
            self.assert_error(self.tgraph("download", NAME), "outside the repository")

    def test_a_misspelt_path_is_not_sent_to_the_hub(self):
        (self.home / "models").mkdir()
        for path in ("models/private", "elsewhere/private.gguf"):
            self.assert_error(self.tgraph("run", path, "a"), path)
        self.assertEqual(self.seen, [])

    def test_several_processes_share_one_download(self):
        with ThreadPoolExecutor(4) as pool:
            self.assertEqual({path.read_bytes() for path in pool.map(self.fetched, [NAME] * 4)}, {self.weights})
        self.assertEqual(self.transfers(), [None])


if __name__ == "__main__":
    main()
