"""Compares trained embedders, a reranker and the GPT-2 example with transformers.

usage: test_embeddings.py TGRAPH [--only NAME,...] [arguments for tgraph]

Exits with 77 if nothing failed but a model could not be downloaded.
"""

import functools
import json
import sys
from pathlib import Path

import test_transformers as oracle
from test_transformers import Command, Failed, Skipped, np, torch, transformers

QUERY = "How do bees find flowers?"
TEXTS = [
    "Bees see ultraviolet patterns on petals, and dance to tell the hive where to go.",
    "ok",
    "Naïve café owners in Tromsø pay 1,250 kr — 東京 is further.",
    "The ferry leaves at noon. " * 60,
]


def download(command: Command, name: str) -> Path:
    try:
        return Path(Command(command.path, []).run("download", name).strip())
    except Failed as reason:
        raise Skipped(str(reason)) from reason


def embed(command: Command, folder: Path, scratch: Path, *flags: str) -> np.ndarray:
    (scratch / "texts.txt").write_text("\n".join(TEXTS) + "\n")
    lines = command.run("embed", folder, "--lines", "-f", scratch / "texts.txt", *flags).splitlines()
    return np.array([json.loads(line) for line in lines])


def judge(got: np.ndarray, want: np.ndarray) -> str:
    if got.shape != want.shape:
        raise Failed(f"the shape is {got.shape}, not {want.shape}")
    worst = (np.square(got - want).sum(-1) / np.square(want).sum(-1)).max()
    if not worst <= oracle.MAX_NMSE:
        raise Failed(f"NMSE {worst:.2e}, over {oracle.MAX_NMSE:.0e}")
    return f"NMSE {worst:.2e}"


def check_embedder(name: str, command: Command, scratch: Path) -> str:
    """Both models' modules take the mean, and scale it to length 1."""
    folder = download(command, name)
    batch = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(folder)(**batch).last_hidden_state
    want = torch.nn.functional.normalize((states * batch.attention_mask[..., None]).sum(1))
    return judge(embed(command, folder, scratch), want.numpy())


def check_reranker(command: Command, scratch: Path) -> str:
    folder = download(command, "cross-encoder/ms-marco-MiniLM-L6-v2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer([QUERY] * len(TEXTS), TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        want = transformers.AutoModelForSequenceClassification.from_pretrained(folder)(**batch).logits
    return judge(embed(command, folder, scratch, "--query", QUERY), want.numpy())


def check_gpt2(command: Command, scratch: Path) -> str:
    folder = download(command, "openai-community/gpt2")
    example = Command(str(Path(command.path).with_name("gpt2")), command.extra)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.encode(TEXTS[0])
    continued = oracle.load_model(folder).generate(torch.tensor([tokens]), max_new_tokens=8, do_sample=False)
    want = tokenizer.decode(continued[0, len(tokens) :])
    got = example.run("run", folder, "-p", TEXTS[0], "-n", "8", "--temp", "0")
    if got.strip() != want.strip():
        raise Failed(f"it goes on with {got!r}, not {want!r}")
    return oracle.compare_logits(example, folder, tokens, oracle.expected_logits(folder, tokens))


CHECKS = {
    "minilm": functools.partial(check_embedder, "sentence-transformers/all-MiniLM-L6-v2"),
    "e5": functools.partial(check_embedder, "intfloat/e5-small-v2"),
    "reranker": check_reranker,
    "gpt2": check_gpt2,
}

if __name__ == "__main__":
    sys.exit(oracle.main(__doc__, CHECKS))
