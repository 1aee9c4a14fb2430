"""The manual keeps up with the headers."""

import re
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tools"))
import write_reference  # noqa: E402


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Manual(unittest.TestCase):
    def test_the_reference_is_current(self):
        self.assertTrue(write_reference.page() == write_reference.PAGE.read_text(), "run tools/write_reference.py")

    def test_the_options_are_listed_in_the_order_of_their_declaration(self):
        header = write_reference.declarations((ROOT / "include/tgraph/plan/options.hpp").read_text())
        declared = re.findall(r"^  [^/\n]*?(\w+)(?: = |\{\};)", header.split("struct options {")[1], re.MULTILINE)
        section = (ROOT / "docs/api.md").read_text().split("## Options")[1].split("\n## ")[0]
        self.assertEqual(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE), declared)

    def test_links_lead_somewhere(self):
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
            prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
            for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(target))


if __name__ == "__main__":
    unittest.main(argv=["manual"])
