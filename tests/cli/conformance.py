"""Checks logits against the conformance models:  conformance.py TGRAPH cpu|kernels|persistent|webgpu [FLAG...]"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from harness import COMMAND, compute_capability, skip

PARTS = ("models", "formats")
FAMILIES = [
    "deepseek*",
    "gemma4-dense",
    "gemma4-moe",
    "glm4moe",
    "gpt-oss*",
    "lfm2*",
    "llama",
    "mi*",
    "qwen3",
    "qwen4exp",
]
NOT_ON_WEBGPU = ["deepseek*", "qwen4exp"]
UNSPLIT_BY_LAYER = ["bert-*", "gemma4-e", "xlm-*"]


def plan_on_webgpu(model):
    return subprocess.run(
        [COMMAND, "plan", model, "--device", "webgpu"], capture_output=True, text=True, check=False
    ).stderr


def main(back_end, flags):
    folder = os.environ.get("TGRAPH_CONFORMANCE_DIR")
    if not folder:
        skip("TGRAPH_CONFORMANCE_DIR is not set")
    checker = Path(folder, "..", "tools", "check_logits.py")
    if not checker.exists():
        skip(f"{checker} is absent")
    if back_end in ("kernels", "persistent") and compute_capability() < 8:
        skip("there is no GPU of compute capability 8.0 or later")
    if back_end == "webgpu" and "no adapter" in plan_on_webgpu(Path(folder, "models", "llama-f16.gguf")):
        skip("WebGPU finds no adapter")
    device = ["--device", back_end] if back_end in ("cpu", "webgpu") else ["--device", "cuda", "--lowering", back_end]
    checks = [[sys.executable, checker, COMMAND, Path(folder, part), "--", *device, *flags] for part in PARTS]
    families = FAMILIES if "layer" in flags else FAMILIES + UNSPLIT_BY_LAYER
    if back_end == "webgpu":
        families = [each for each in families if each not in NOT_ON_WEBGPU]
    if importlib.util.find_spec("numpy"):
        folders = [checker.with_name("check_folders.py"), COMMAND, Path(folder, "folders"), "--only", *families]
        checks.append([sys.executable, *folders, "--", *device, *flags])
        checks.append([sys.executable, *folders[:2], Path(folder, "formats", "folders"), "--", *device, *flags])
    else:
        print("The folders are left out, as numpy is missing")
    return max(abs(subprocess.run(words, check=False).returncode) for words in checks)


if __name__ == "__main__":
    sys.exit(main(sys.argv[2], sys.argv[3:]))
