"""Times a random BERT-base on 256 texts of 16 to 512 tokens, in tgraph and in fp16 PyTorch.

python3 benchmarks/compare_embedders.py build/bin/embed_texts [TOKENS_A_STEP...]
"""

import statistics
import subprocess
import sys
import tempfile
import time

import torch
from transformers import BertConfig, BertModel


@torch.inference_mode()
def in_pytorch(model: BertModel, texts: list[torch.Tensor], at_once: int) -> tuple[float, torch.Tensor]:
    """The texts come sorted by length, which wastes the least on padding. Padding them is not timed."""
    batches = [
        torch.nn.utils.rnn.pad_sequence(texts[first : first + at_once], batch_first=True)
        for first in range(0, len(texts), at_once)
    ]
    times = []
    for _ in range(15):
        start = time.perf_counter()
        means = []
        for ids in [batch.cuda() for batch in batches]:
            mask = ids > 0
            hidden = model(ids, attention_mask=mask).last_hidden_state
            means.append((hidden * mask[..., None]).sum(1, dtype=torch.float32) / mask.sum(1, keepdim=True))
        vectors = torch.cat(means).cpu()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times), vectors


def in_tgraph(program: str, folder: str, texts: list[torch.Tensor], batch: int) -> tuple[float, torch.Tensor]:
    ids = "\n".join(" ".join(map(str, text.tolist())) for text in texts)
    lines = subprocess.check_output([program, folder, str(batch)], input=ids, text=True).splitlines()
    return float(lines[0]), torch.tensor([list(map(float, line.split())) for line in lines[1:]])


def main(program: str, *batches: str) -> None:
    torch.manual_seed(0)
    model = BertModel(BertConfig(), add_pooling_layer=False).to(torch.float16).eval()
    texts = [torch.randint(1, 30_000, (size,)) for size in sorted(torch.randint(16, 513, (256,)).tolist())]
    print(sum(map(len, texts)), "tokens")
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        for at_once in (32, 64, 128, 256):
            milliseconds, expected = in_pytorch(model.cuda(), texts, at_once)
            print(f"PyTorch, {at_once} texts a batch: {milliseconds:.1f} ms")
        for batch in batches or ["16384"]:
            milliseconds, found = in_tgraph(program, folder, texts, int(batch))
            cosine = torch.cosine_similarity(found, expected).min()
            print(f"tgraph, {batch} tokens a step: {milliseconds:.1f} ms; least cosine {cosine:.6f}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
