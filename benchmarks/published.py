"""The tables of speeds in docs/performance.md."""

import re
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parents[1] / "docs"


class Row(NamedTuple):
    model: str
    flags: str
    rate: float
    peer: float  # 0 where llama.cpp has no such test


def read_rows() -> list[Row]:
    """A row without a model has that of the row above."""
    rows: list[Row] = []
    pattern = r"^\|([^|]*)\| `(-p [^`]*)` \| ([\d,]+) \| ?([\d,]*) \| ?[\d.]* \|$"
    for model, flags, *rates in re.findall(pattern, (DOCS / "performance.md").read_text(), re.MULTILINE):
        rows.append(Row(model.strip() or rows[-1].model, flags, *(float(each.replace(",", "") or 0) for each in rates)))
    return rows
