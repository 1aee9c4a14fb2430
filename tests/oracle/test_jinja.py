"""Compares the template language with Jinja2, as transformers sets it up.

usage: test_jinja.py TGRAPH [unittest arguments]
"""

import random
import unittest
import warnings
from pathlib import Path

from chat_oracle import byte_tokenizer, main, ours, theirs

VARIABLES = {
    "word": "Héllo ß",
    "numbers": [3, 1, 4, 1],
    "table": {"b": [1, None], "a": "é", "C": 1.5},
    "people": [{"name": "b", "age": 3, "pet": {"name": "c"}}, {"name": "A", "age": 3}, {"name": "c", "age": 9}],
    "big": [2**64, -(2**70), 1e22],
}
ATOMS = [
    *VARIABLES,
    "missing",
    "none",
    "true",
    "0",
    "2",
    "-3",
    "2.5",
    "''",
    "' a B '",
    "'1'",
    "[]",
    "['b', 'a']",
    "(1, 2)",
]
OPERATORS = ["+", "-", "*", "/", "//", "~", "==", "!=", "<", ">=", "in", "not in", "and", "or"]
SUFFIXES = """
    [0] [-1] .a .name ['b'] .split() .strip() .get('a') .upper() .count(1) .values()|list
    |length |list |first |last |string |trim |int |float |abs |tojson |join('-') |sort |reverse|list |unique|list
    |default(1) |default(1,true) |max |sum |lower |capitalize |safe |items|list |dictsort |select|list |round |indent
    |map('string')|list |map(attribute='name')|list |selectattr('age','defined')|list |replace('a',1)
""".split()  # noqa: SIM905
SLICES = ["1:", ":-1", "::-1", "-9:2"]
TESTS = ["string", "mapping", "iterable", "sequence", "number", "integer", "none", "defined", "boolean", "eq 2"]


def random_expression(choose, depth):
    if depth == 0:
        return choose(ATOMS)
    left, right = (random_expression(choose, choose(range(depth))) for _ in range(2))
    return choose(
        [
            f"({left} {choose(OPERATORS)} {right})",
            f"({left}{choose(SUFFIXES)})",
            f"({left}{choose(SUFFIXES)})",
            f"[{left}, word][0][{choose(SLICES)}]",  # Jinja2 forgives a bad slice of a constant.
            f"({left} is {choose(TESTS)})",
            f"({left} if {right})",
            f"[{left}, not {right}]",
        ]
    )


def random_layout(choose):
    """Tags of each kind, with every way to trim, among all kinds of white space."""

    def gap():
        return "".join(choose([" ", "\t", "\n", "\n", "\r\n", "\u00a0", "x", ""]) for _ in range(3))

    def tag(inside, opening="{%", closing="%}", signs=("", "", "-", "+")):
        return gap() + opening + choose(signs) + inside + choose(signs) + closing + gap()

    pieces = [
        tag(" if true ") + tag(" endif "),
        tag(" 1 ", "{{", "}}", ("", "-")),
        tag(" note ", "{#", "#}"),
        tag(" raw ", signs=("", "-")) + "{{" + tag(" endraw "),
    ]
    return "".join(choose(pieces) for _ in range(3))


class Language(unittest.TestCase):
    def compare(self, sources):
        """Each template, with Jinja2's text or None, and our reply."""
        warnings.simplefilter("ignore")  # Python warns about some of the code that Jinja2 makes from odd templates.
        tokenizer, messages = byte_tokenizer(), [{"role": "user", "content": "Hi"}]
        requests = [{"template": source, "messages": messages, "arguments": VARIABLES} for source in sources]
        for request, got in zip(requests, ours(tokenizer, requests), strict=True):
            yield request["template"], theirs(tokenizer, request), got

    def assert_same(self, sources, is_refused=False):
        for source, wanted, got in self.compare(sources):
            with self.subTest(source):
                self.assertEqual(wanted is None, is_refused)
                self.assertEqual(got.get("text"), wanted, got.get("error"))

    def test_each_feature_gives_the_same_text_or_is_refused_by_both(self):
        good, bad = Path(__file__).with_name("jinja_cases.txt").read_text().split("\n\n")
        self.assert_same(good.splitlines())
        self.assert_same(bad.splitlines(), is_refused=True)

    def test_random_white_space_is_trimmed_alike(self):
        choose = random.Random(1).choice
        self.assert_same([random_layout(choose) for _ in range(500)])

    def test_random_expressions_give_the_same_text(self):
        choose = random.Random(2).choice
        results = self.compare(["{{ " + random_expression(choose, 4) + " }}" for _ in range(3000)])
        rendered = [(source, wanted, got) for source, wanted, got in results if wanted is not None]
        self.assertGreater(len(rendered), 1000)
        for source, wanted, got in rendered:
            with self.subTest(source):
                self.assertEqual(got.get("text"), wanted, got.get("error"))


if __name__ == "__main__":
    main()
