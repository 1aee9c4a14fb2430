"""Language models on NVIDIA GPUs, or the CPU.

model = tgraph.load("HuggingFaceTB/SmolLM2-135M-Instruct")
for text in model.stream("Why is the sky blue?"):
    print(text, end="", flush=True)
"""

from ._core import Error, ModelInfo
from ._model import Model, load
from ._request import Answer, Request, ToolCall
from ._settings import Settings

__all__ = ["Answer", "Error", "Model", "ModelInfo", "Request", "Settings", "ToolCall", "load"]
