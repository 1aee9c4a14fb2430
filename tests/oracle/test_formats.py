"""Compares the decoding of random blocks, which use every entry of each codebook, with the package gguf's."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import gguf
    import numpy as np
except ImportError as missing:
    print("Skipped:", missing)
    sys.exit(77)

Type = gguf.GGMLQuantizationType
NAMES = """Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 NVFP4
IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S TQ1_0 TQ2_0""".split()  # noqa: SIM905
VALUES = 1 << 19  # Each of 2,048 entries then occurs about 32 times.


def ordinary_blocks(kind, random):
    """Random blocks, but for those whose values are huge or not finite."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (VALUES // values, size), dtype=np.uint8)
    with np.errstate(all="ignore"):
        return blocks[np.abs(gguf.dequantize(blocks, kind)).max(axis=1) < 1e9]


def write_cases(path):
    random = np.random.default_rng(1)
    writer = gguf.GGUFWriter(path, "cases")
    writer.add_array("cases", NAMES)
    for name in NAMES:
        blocks = ordinary_blocks(Type[name], random)
        writer.add_tensor(f"{name}.x", blocks, raw_dtype=Type[name])
        writer.add_tensor(f"{name}.out", gguf.dequantize(blocks, Type[name]))
        writer.add_float64(f"{name}.max_nmse", 0 if name.startswith(("IQ", "TQ", "NV")) else 1e-14)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "ops").mkdir()
    write_cases(Path(folder, "ops", "dequant.gguf"))
    checker = [Path(sys.argv[1]).with_name("test_formats"), "every format decodes as the conformance cases say"]
    sys.exit(subprocess.run(checker, env=os.environ | {"TGRAPH_CONFORMANCE_DIR": folder}, check=False).returncode)
