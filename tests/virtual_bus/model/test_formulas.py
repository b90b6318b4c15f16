"""The language of formulas: what it works out, and that it runs no code."""

import math

import numpy as np
import pytest

from tests.virtual_bus.model.plants import formula, plant
from virtual_bus.errors import BenchError
from virtual_bus.model.formulas import Formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * a.x - 7 / 2", 3.5),
        ("-a.x ** 2 + 7 // 2 + 7 % 4", -3),
        ("clip(a.x, -1, 1) + min(a.x, t, 9) + max(a.x, t) + abs(-a.x)", 9),
        ("exp(log(a.x)) * sqrt(4) + sin(pi / 2) + cos(0)", 8),
        ("(1 < a.x <= 3) + (a.x != 3) + (a.x == 3)", 2),
        ("(a.x and t) + (0 or a.x) + (not a.x)", 2),
        ("1 / (a.x - 3) if a.x > 5 else t", 2),
        ("min(exp(1000), 1)", 1),
        ("a.x\n + 1", 4),
    ],
)
def test_numbers_and_arrays_give_the_same(text, expected):
    parsed = Formula(text)
    levels = [3.0] * len(parsed.names)
    assert parsed(2.0, levels) == pytest.approx(expected)
    assert parsed.over(np.full(2, 2.0), [np.full(2, 3.0)] * len(levels)) == pytest.approx([expected] * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "unknown function"),
        ("abs(1).real", "is not allowed"),
        ("a.x()", "is not allowed"),
        ("[1] * 9", "is not allowed"),
        ("'a' * 9", "is not allowed"),
        ("(lambda: 1)()", "is not allowed"),
        ("x", "write DEVICE.VALUE"),
        ("2 ^ 3", r"write \*\*"),
        ("sqr(2)", 'did you mean "sqrt"'),
        ("clip(1, 2)", "must be 3"),
        ("1 +", "is not a formula"),
        ("1+" * 1000 + "1", "at most 2000 characters"),
        ("-" * 500 + "1", "nested"),
        ("~" * 500 + "1", "nested"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(BenchError, match=message):
        Formula(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [("9 ** 9 ** 9", "overflows"), ("1 / t", "divides by zero"), ("(t - 1) ** 0.5", "no real result")],
)
def test_a_formula_without_a_result_fails_for_numbers_and_for_arrays(text, message):
    with pytest.raises(BenchError, match=message):
        Formula(text)(0.0, [])
    with pytest.raises(BenchError, match=message):
        Formula(text).over(np.zeros(3), [])


def test_names_that_are_not_plain_words():
    others = {"hot-plate": {"model": "plant", "values": {"top side": 5, "mode": "idle"}}}
    with plant(others, x=formula("hot_plate['top side'] * (hot_plate.mode == 'idle')")) as bench:
        assert bench["p"].get("x") == 5


def test_t_starts_when_the_signal_is_set():
    with plant(x=0) as bench:
        bench.advance(5)
        bench["p"].set("x", formula("sin(t)"))
        bench.advance(1)
        assert bench["p"].get("x") == math.sin(1)


def test_the_status_says_what_feeds_each_value():
    with plant(a=1, b=2, x=formula("p.b * p.a + p.b")) as bench:
        values = bench.status()["devices"]["p"]["values"]
    assert [value.get("fed_by") for value in values.values()] == [None, None, ["p.b", "p.a"]]
