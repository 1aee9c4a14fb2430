"""Scores a small task with lm-evaluation-harness, through `tgraph serve` and through transformers.

usage: harness_agreement.py TGRAPH FOLDER        It needs `pip install 'lm_eval[api,hf]'`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from loopback import Server

CAPITALS = {"France": "Paris", "Peru": "Lima", "Iceland": "Reykjavík", "Kenya": "Nairobi", "Bhutan": "Thimphu"}
CAPITALS |= {"Turkey": "Ankara", "Canada": "Ottawa", "Palau": "Ngerulmud", "Togo": "Lomé", "Tuvalu": "Funafuti"}


def score(folder: Path, kind: str, settings: str) -> tuple[float, list[float]]:
    """The accuracy, and each choice's log-likelihood."""
    out = folder / kind
    words = ["--model", kind, "--model_args", settings, "--tasks", "capitals", "--include_path", str(folder)]
    words += ["--device", "cpu", "--batch_size", "4", "--log_samples", "--output_path", str(out)]
    subprocess.run([sys.executable, "-m", "lm_eval", *words], check=True, stdout=subprocess.DEVNULL)
    samples = [json.loads(line) for line in next(out.rglob("samples*")).read_text().splitlines()]
    likelihoods = [float(each[0]) for sample in samples for each in sample["filtered_resps"]]
    return sum(sample["acc"] for sample in samples) / len(samples), likelihoods


def main(command: str, model: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, Server(command, model) as server:
        folder = Path(scratch)
        rows = [{"country": name, "cities": list(CAPITALS.values()), "label": i} for i, name in enumerate(CAPITALS)]
        (folder / "rows.json").write_text(json.dumps(rows))
        task = {
            "task": "capitals",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(folder / "rows.json")}},
            "test_split": "test",
            "output_type": "multiple_choice",
            "doc_to_text": "The capital of {{country}} is",
            "doc_to_choice": "cities",
            "doc_to_target": "label",
            "metric_list": [{"metric": "acc"}],
        }
        (folder / "capitals.yaml").write_text(json.dumps(task))
        address = f"http://127.0.0.1:{server.port}/v1/completions"
        served, ours = score(folder, "local-completions", f"model={model},base_url={address}")
        direct, theirs = score(folder, "hf", f"pretrained={model},dtype=float32")
    worst = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    print(f"accuracy {served} and {direct}; {len(ours)} log-likelihoods differ by at most {worst:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
