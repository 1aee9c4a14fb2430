"""Throws good and bad clients at `tgraph serve`, and checks that memory stays flat and nothing is left behind.

usage: soak.py TGRAPH MODEL [SECONDS]
"""

import contextlib
import json
import random
import re
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from loopback import Server, post

CONTEXT, CLIENTS = 512, 24
PATHS = ["/v1/chat/completions", "/v1/messages", "/v1/responses", "/v1/completions", "/completion"]
KINDS = ["good"] * 8 + ["schema", "hangs up", "hangs up", "overflows", "garbage", "garbage", "stalls"]


def request_of(kind: str, dice: random.Random) -> bytes:
    text = "a b " * (CONTEXT if kind == "overflows" else dice.randrange(1, 20)) + str(dice.random())
    body = {
        "messages": [{"role": "user", "content": text}],
        "input": text,
        "prompt": text,
        "stream": dice.random() < 0.5,
    }
    body |= {"max_tokens": 400 if kind in ("hangs up", "stalls") else dice.randrange(1, 30), "n": dice.randrange(1, 3)}
    if kind == "schema":
        body["json_schema"] = {"type": "integer", "minimum": 0, "maximum": dice.randrange(50)}
    whole = bytearray(post(dice.choice(PATHS), json.dumps(body).encode()))
    for _ in range(dice.randrange(1, 9) if kind == "garbage" else 0):
        whole[dice.randrange(len(whole))] = dice.randrange(256)
    return bytes(whole)


def visit(port: int, kind: str, dice: random.Random) -> str:
    """Gives the status, where the client waits for one."""
    request = request_of(kind, dice)
    with socket.create_connection(("127.0.0.1", port), timeout=120) as line:
        line.sendall(request[: dice.randrange(len(request))] if kind == "stalls" and dice.random() < 0.5 else request)
        if kind in ("hangs up", "stalls"):
            time.sleep(dice.random() * (15 if kind == "stalls" else 0.2))
            return "-"
        if kind == "garbage":
            line.settimeout(0.5)
            with contextlib.suppress(OSError):
                return "5xx" if line.recv(12)[9:10] == b"5" else "-"
            return "-"
        return line.makefile("rb").read()[9:12].decode()


def keep_visiting(port: int, seed: int, deadline: float) -> Counter[str]:
    dice = random.Random(seed)
    seen: Counter[str] = Counter()
    while time.monotonic() < deadline:
        kind = dice.choice(KINDS)
        seen[f"{kind} {visit(port, kind, dice)}"] += 1
    return seen


def main(command: str, model: str, seconds: str = "600") -> None:
    flags = ("-c", str(CONTEXT), "--cache-tokens", str(2 * CONTEXT), "-t", "1")  # So that requests are set aside too.
    with Server(command, model, *flags) as server, ThreadPoolExecutor(CLIENTS) as pool:
        deadline = time.monotonic() + float(seconds)
        clients = [pool.submit(keep_visiting, server.port, seed, deadline) for seed in range(CLIENTS)]
        mebibytes = []
        for _ in range(10):
            time.sleep(float(seconds) / 10)
            mebibytes.append(int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) / 256)
        seen = sum((client.result() for client in clients), Counter[str]())
        time.sleep(1)
        held = re.findall(r"(?m)^llamacpp:(requests_\w+|kv_\w+) (\d+)", server.text("/metrics"))
    print("visits:", dict(seen), "\nresident MiB:", [round(each, 1) for each in mebibytes], "\nat the end:", dict(held))
    expected = {"good 200", "schema 200", "overflows 400", "hangs up -", "stalls -", "garbage -"}
    if seen.keys() - expected or any(value != "0" for _, value in held) or mebibytes[-1] > 1.05 * mebibytes[4]:
        raise SystemExit("the soak failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
