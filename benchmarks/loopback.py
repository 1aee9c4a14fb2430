"""A `tgraph serve` of the benchmarks' own, on a free port of this machine."""

import json
import re
import subprocess
import threading
from collections import deque
from http.client import HTTPConnection
from typing import Any


def post(path: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


class Server:
    def __init__(self, command: str, model: str, *flags: str) -> None:
        words = [command, "serve", model, "--port", "0", *flags]
        self.process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        assert self.process.stderr is not None
        for line in self.process.stderr:
            print(line, end="")
            if found := re.search(r"at http://[\d.]+:(\d+)", line):
                self.port = int(found[1])
                threading.Thread(target=deque, args=(self.process.stderr, 0), daemon=True).start()  # Drops the log.
                return
        raise SystemExit("the server did not start")

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        if self.process.wait(30) != 0:
            raise SystemExit(f"the server ended with status {self.process.returncode}")

    def text(self, path: str, body: object = None) -> str:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body))
        return connection.getresponse().read().decode()

    def json(self, path: str, body: object = None) -> Any:
        return json.loads(self.text(path, body))
