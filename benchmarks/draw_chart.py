"""Draws docs/speed.svg from the decoding rows of docs/performance.md."""

from published import DOCS, Row, read_rows

WIDTH, LEFT, TOP, ROW_HEIGHT, UNIT = 760, 200, 36, 26, 110
COLOUR = "#76b900"


def bar(index: int, row: Row) -> str:
    top, length = TOP + index * ROW_HEIGHT, UNIT * row.rate / row.peer
    return (
        f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{row.model}</text>'
        f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="19" fill="{COLOUR}"/>'
        f'<rect x="{LEFT}" y="{top + 5}" width="{UNIT}" height="9" fill="#555"/>'
        f'<text x="{LEFT + length + 6:.0f}" y="{top + 14}">'
        f'<tspan font-weight="bold">{row.rate / row.peer:.1f}×</tspan> {row.rate:,.0f} against {row.peer:,.0f}</text>'
    )


def main() -> None:
    rows = [row for row in read_rows() if row.flags == "-p 0 -n 128"]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{TOP + len(rows) * ROW_HEIGHT + 6}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22">Tokens decoded each second: <tspan fill="#4d7a00" font-weight="bold">tgraph</tspan>'
        ' against <tspan fill="#555" font-weight="bold">llama.cpp</tspan></text>',
        *(bar(index, row) for index, row in enumerate(rows)),
        "</svg>\n",
    ]
    (DOCS / "speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
