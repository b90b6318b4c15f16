"""A pattern that would compile to too much is refused, and an ordinary one is not."""

import pytest

from virtual_bus.errors import BenchError
from virtual_bus.patterns import Pattern


@pytest.mark.parametrize(
    "text",
    ["a{200000}", "(a{500}){500}", r"(a{500}[)]\)){500,}", "(?x)(a{500}) {500}", "(" * 18 + "a" + ")+" * 18],
)
def test_huge_repeats_are_refused(text):
    with pytest.raises(BenchError, match="more than 100000 characters"):
        Pattern(text)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("^a{0,9999999}$", "aa"),
        (r"a\{200000}", "a{200000}"),
        ("[{200000}]", "2"),
        ("a{500}b{500}", "a" * 500 + "b" * 500),
    ],
)
def test_what_only_looks_large_is_used(text, found):
    assert Pattern(text).search(found)
