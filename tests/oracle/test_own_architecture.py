"""The example of an architecture outside the library reads its own kind of folder, and matches transformers.

usage: test_own_architecture.py TGRAPH
"""

import sys
from pathlib import Path

import test_transformers as oracle

FACTORS = {"embedding_multiplier": 12, "residual_multiplier": 0.22, "attention_multiplier": 0.03, "logits_scaling": 8}


def check_granite(command: oracle.Command, scratch: Path) -> str:
    example = oracle.Command(str(Path(command.path).with_name("own_architecture")), command.extra)
    return oracle.check_tiny(oracle.Tiny("granite", FACTORS), example, scratch)


if __name__ == "__main__":
    sys.exit(oracle.main(__doc__, {"granite": check_granite}))
