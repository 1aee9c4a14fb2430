"""Times streaming HTTP clients of `tgraph serve` on the work of `tgraph bench --requests`, and the cost of a schema.

usage: http_clients.py TGRAPH MODEL [REQUESTS [CLIENTS]]
"""

import asyncio
import json
import random
import sys
import time
from multiprocessing import Pool
from typing import Any

from loopback import Server, post

PROMPT_TOKENS = ANSWER_TOKENS = 128
PROCESSES = 4  # One Python cannot read so many events.
RECORD = {"name": {"type": "string", "maxLength": 12}, "age": {"type": "integer"}, "kind": {"enum": ["cat", "dog"]}}
SCHEMA = {"type": "array", "minItems": 200, "items": {"type": "object", "properties": RECORD, "required": list(RECORD)}}


async def stream(port: int, body: dict[str, Any]) -> int:
    """Gives the tokens in the answer."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(post("/v1/completions", json.dumps(body | {"stream": True}).encode()))
    text = await reader.read()
    writer.close()
    return int(text.rsplit(b'"predicted_n":', 1)[1].split(b",")[0])


def run_clients(port: int, requests: int, clients: int, seed: int) -> int:
    ids = random.Random(seed)
    left = iter(range(requests))

    async def client() -> int:
        tokens = 0
        for _ in left:
            prompt = [ids.randrange(256, 30_000) for _ in range(PROMPT_TOKENS)]
            tokens += await stream(port, {"prompt": prompt, "max_tokens": ANSWER_TOKENS, "ignore_eos": True})
        return tokens

    async def all_clients() -> int:
        return sum(await asyncio.gather(*(client() for _ in range(clients))))

    return asyncio.run(all_clients())


def main(command: str, model: str, requests: str = "1024", clients: str = "256") -> None:
    with Server(command, model, "-np", clients) as server, Pool(PROCESSES) as pool:
        run_clients(server.port, 20, 20, PROCESSES)
        shares = [(server.port, int(requests) // PROCESSES, int(clients) // PROCESSES, i) for i in range(PROCESSES)]
        start = time.perf_counter()
        tokens = sum(pool.starmap(run_clients, shares))
        print(f"{clients} streaming clients: {tokens / (time.perf_counter() - start):.0f} tokens/s")

        for name, fields in (("free", {"ignore_eos": True}), ("with a schema", {"json_schema": SCHEMA})) * 2:
            timings = server.json("/completion", {"prompt": [1000], "n_predict": 512, "seed": 1} | fields)["timings"]
            print(f"{name}: {timings['predicted_n']} tokens at {timings['predicted_per_second']:.1f} tokens/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
