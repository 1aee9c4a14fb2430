"""The server's defaults, its limits and its end."""

import contextlib
import json
import socket

import tiny_model
from harness import CPU, main, tgraph
from serving import CHAT, ServerTest, say

SHORT = {"messages": [say("q")], "max_tokens": 1}
ENDLESS = {"messages": [say("q")], "temperature": 0}


class Safety(ServerTest):
    def test_only_its_own_pages_and_allowed_ones_may_drive_it(self):
        server = self.serve("--cors-origins", "https://good.example", "--allowed-hosts", "box")
        for host in ("localhost", "LOCALHOST:1", "[::1]:80", "box:8080"):
            self.assertEqual(server.call(CHAT, SHORT, Host=host, Origin=f"http://{host}").status, 200)
        for host in ("localhost.page.example", "127.0.0.1.page.example:80", "localhost:80@page.example", ""):
            self.assert_refused(server.call("/health", Host=host), 403, "--allowed-hosts")
        for origin in ("null", "", "http://localhost:1", "https://good.example.net"):
            for method in ("POST", "OPTIONS"):
                reply = server.call(CHAT, SHORT, method, Origin=origin)
                self.assert_refused(reply, 403, "--cors-origins")
                self.assertIsNone(reply.headers["Access-Control-Allow-Origin"])
        reply = server.call(
            CHAT, None, "OPTIONS", Origin="https://good.example", **{"Access-Control-Request-Headers": "x-api-key"}
        )
        self.assertEqual(
            [reply.headers[f"Access-Control-Allow-{part}"] for part in ("Origin", "Headers")],
            ["https://good.example", "x-api-key"],
        )

    def test_a_refused_body_is_not_read_as_another_request(self):
        server = self.serve()
        inner = json.dumps(SHORT)
        inner = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(inner)}\r\n\r\n{inner}"
        for start, origin in ((f"POST {CHAT}", "Origin: null\r\n"), ("GET /health", ""), ("OPTIONS /", "")):
            with socket.create_connection(("127.0.0.1", server.port), timeout=0.5) as line:
                line.sendall(
                    f"{start} HTTP/1.1\r\nHost: localhost\r\n{origin}Content-Length: {len(inner)}\r\n\r\n".encode()
                )
                with contextlib.suppress(TimeoutError):
                    line.recv(4096)
                try:
                    line.sendall(inner.encode())
                    while line.recv(4096):
                        pass
                except OSError:
                    pass
        self.assertEqual(server.metrics()["tokens_predicted_total"], 0)

    def test_keys_come_from_a_file_as_it_is_saved(self):
        keys = self.folder / "keys.txt"
        keys.write_bytes(b"\xef\xbb\xbffirst\r\n\r\nsecond \r\n")
        server = self.serve("--api-key-file", keys)
        for key, status in (("first", 200), ("second", 200), ("", 401), ("firstfirst", 401)):
            self.assertEqual(server.call("/metrics", Authorization=f"Bearer {key}").status, status)
        self.assertEqual([server.call(path).status for path in ("/health", "/", "/props")], [200, 401, 401])
        keys.write_text("\n")
        self.assert_error(tgraph("serve", self.model, "--api-key-file", keys), "no key")
        self.assert_error(tgraph("serve", self.model, "--api-key", ""), "--api-key", status=2)

    def test_what_is_past_a_limit_or_unknown_is_refused_by_name(self):
        server = self.serve(template="{{ raise_exception('no bananas') if 'banana' in messages[0].content }}a")
        image = say([{"type": "image_url", "image_url": {"url": "file:///a.png"}}])
        for cause, fields in {
            '"n"': {"n": 129},
            "top_logprobs": {"top_logprobs": 21},
            "stop strings": {"stop": ["a"] * 257},
            "logit_bias": {"logit_bias": {"99999": 1}},
            "mirostat": {"mirostat": 2},
            "messages[0].content[0].type": {"messages": [image]},
            "no bananas": {"messages": [say("banana")]},
            '"not"': {"json_schema": {"not": {}}},
            "no known syntax": {"tools": [{"function": {"name": "f"}}]},
            "too many values": {"extra": dict.fromkeys(map(str, range(30_000)))},
        }.items():
            self.assert_refused(server.call(CHAT, SHORT | fields | {"stream": True}), 400, cause)
        self.assert_refused(server.call("/infill", {"input_prefix": "", "input_suffix": ""}), 400, "middle")
        self.assert_refused(server.call(CHAT, b" " * (32 << 20) + b"{}"), 413)
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        self.assertEqual(server.call(CHAT, SHORT | {"extra": "a" * 20_000}, **form).status, 200)
        self.assertNotIn("banana", server.log.read_text())

    def test_a_full_queue_says_so_and_empties_when_its_clients_leave(self):
        server = self.serve("-np", 1)
        clients = [server.start(CHAT, ENDLESS | {"n": n, "stream": n == 1}) for n in (128, 128, 1)]
        server.until(lambda: server.metrics()["requests_deferred"] >= 250)
        reply = server.call(CHAT, SHORT | {"n": 8})
        self.assertEqual((reply.status, reply.headers["Retry-After"], server.call("/health").status), (429, "1", 200))
        for client in clients:
            client.close()
        server.until(lambda: not any(value for name, value in server.metrics().items() if not name.endswith("_total")))
        self.assertEqual(server.call(CHAT, SHORT).status, 200)

    def test_sigterm_ends_it_cleanly_and_a_port_in_use_is_an_error(self):
        server = self.serve()
        self.assert_error(tgraph("serve", self.model, "--port", server.port, *CPU), server.port, "in use")
        streamed, whole = (server.start(CHAT, ENDLESS | {"n": 8, "stream": streams}) for streams in (True, False))
        server.until(lambda: server.metrics()["requests_deferred"] == 8)
        server.process.terminate()
        self.assertIn(b"the server is stopping", streamed.getresponse().read())
        self.assertEqual(whole.getresponse().status, 503)
        self.assertEqual(server.process.wait(30), 0)

    def test_code_is_filled_in_between_its_markers(self):
        markers = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
        server = self.serve(
            model=tiny_model.write(
                self.folder / "coder.gguf",
                {
                    "tokenizer.ggml.tokens": [
                        markers[0],
                        *tiny_model.PIECES[1:259],
                        *markers[1:],
                        *tiny_model.PIECES[261:],
                    ]
                },
            )
        )
        filled = server.json("/infill", {"input_prefix": "a", "input_suffix": "b", "n_predict": 5, "temperature": 0})
        ask = {"max_tokens": 5, "temperature": 0}
        self.assertEqual(
            server.json("/v1/completions", ask | {"prompt": "a", "suffix": "b"})["choices"][0]["text"],
            filled["content"],
        )
        written = server.json("/completion", ask | {"prompt": [1, 0, *self.tokens("a"), 259, *self.tokens("b"), 260]})
        self.assertEqual((written["content"], written["tokens_cached"]), (filled["content"], 7))


if __name__ == "__main__":
    main()
