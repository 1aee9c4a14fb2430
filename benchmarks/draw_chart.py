"""Draws docs/speed.svg from some rows of docs/performance.md."""

import re
from collections.abc import Iterator

from published import DOCS, Row, read_rows

WIDTH, LEFT, ROW_HEIGHT, UNIT = 860, 280, 24, 90
COLOUR = "#76b900"
MODELS = ("Mistral-7B", "Llama-3.1-8B Q4_K_M", "Qwen3-30B", "Qwen3.5-9B", "gpt-oss")
PANELS = {
    "Decode": "-p 0 -n 128",
    "Prefill of 4,096 tokens": "-p 4096 -n 0",
    "Serving: decode of many sequences": r"-p 0 -n \d+ --sequences (\d\d+)",
}


def bar(top: int, label: str, row: Row) -> str:
    length = UNIT * row.rate / row.peer
    return (
        f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{label}</text>'
        f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="19" fill="{COLOUR}"/>'
        f'<rect x="{LEFT}" y="{top + 5}" width="{UNIT}" height="9" fill="#555"/>'
        f'<text x="{LEFT + length + 6:.0f}" y="{top + 14}">'
        f'<tspan font-weight="bold">{row.rate / row.peer:.1f}×</tspan> {row.rate:,.0f} against {row.peer:,.0f}</text>'
    )


def labelled_rows(flags: str) -> Iterator[tuple[str, Row]]:
    for row in read_rows():
        if row.model.startswith(MODELS) and (found := re.fullmatch(flags, row.flags)):
            yield (f"{row.model}, {found[1]} at once" if found.groups() else row.model), row


def main() -> None:
    lines = [
        f'<text x="{LEFT}" y="22">Tokens a second on an H100: <tspan fill="#4d7a00" font-weight="bold">tgraph</tspan>'
        ' against <tspan fill="#555" font-weight="bold">llama.cpp</tspan></text>'
    ]
    for title, flags in PANELS.items():
        lines.append(f'<text x="{LEFT}" y="{6 + len(lines) * ROW_HEIGHT + 17}" font-weight="bold">{title}</text>')
        for label, row in labelled_rows(flags):
            lines.append(bar(6 + len(lines) * ROW_HEIGHT, label, row))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{len(lines) * ROW_HEIGHT + 12}"'
        ' font-family="sans-serif" font-size="13">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    (DOCS / "speed.svg").write_text("\n".join([opening, background, *lines, "</svg>\n"]))


if __name__ == "__main__":
    main()
