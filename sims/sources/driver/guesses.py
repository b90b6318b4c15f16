"""Replies that might satisfy a driver: common forms, and the words in the driver's own code."""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from sims.sources.driver.table import ECHO, FIELD

_LIBRARY_BASES = re.compile(
    r"pymeasure\.instruments\.(common_base|instrument|channel|generic_types)|qcodes\.(?!instrument_drivers)"
)
_MOST_WORDS = 150
_LONGEST_WORD = 24
_FIELD_COUNTS = (2, 3, 4, 5, 6, 8, 10, 12)
_PLAIN = ("0", "1", "", "OK", ECHO, "\x06", "ON", "OFF", "2", "10", "1.0", '"0"', "0 0", "#10")


def words_in(functions: Iterable[Any]) -> list[str]:
    """The short strings in some functions, and in the functions, tables and enums that they refer to."""
    words: list[str] = []
    waiting = [(each, 0) for each in functions]
    while waiting and len(words) < _MOST_WORDS:
        item, depth = waiting.pop(0)
        inner: Iterable[Any] = ()
        item = getattr(item, "__func__", item)
        if isinstance(item, str):
            if 0 < len(item) <= _LONGEST_WORD:
                words.append(item)
        elif isinstance(item, dict):
            inner = [*item, *item.values()]
        elif isinstance(item, tuple | list | frozenset | set):
            inner = sorted(item, key=str) if isinstance(item, frozenset | set) else item
        elif isinstance(item, CodeType):
            inner = item.co_consts
        elif isinstance(item, type):
            inner = [str(member.value) for member in getattr(item, "__members__", {}).values()]
        elif inspect.isfunction(item):
            with suppress(ValueError):  # A cell of the closure may be empty.
                inner = [cell.cell_contents for cell in item.__closure__ or ()]
            if not _LIBRARY_BASES.match(item.__module__ or ""):
                named = [item.__globals__.get(name) for name in item.__code__.co_names]
                inner = [*item.__code__.co_consts, *inner, *named]
        waiting += [(each, depth + 1) for each in inner if depth < 4]
    return list(dict.fromkeys(words))


def framing_words(driver: type) -> list[str]:
    """The strings in the methods with which a driver checks replies, such as its word for "done"."""
    names = re.compile("read|ask|write|values|check|ack|error")
    methods = inspect.getmembers(driver, inspect.isfunction)
    return words_in(method for name, method in methods if names.search(name))


def source_strings(driver: type) -> list[str]:
    """The strings in the files that define a driver."""
    constants = []
    for base in driver.__mro__:
        if not _LIBRARY_BASES.match(base.__module__):
            with suppress(OSError, TypeError):
                tree = ast.parse(inspect.getsource(inspect.getmodule(base) or base))
                constants += [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    return list(dict.fromkeys(each for each in constants if isinstance(each, str)))


def identities(driver: type, words: list[str]) -> list[str]:
    """Answers to `*IDN?`, the likeliest first. The maker and the model come from the class's name."""
    name = driver.__name__
    parts = re.fullmatch(r"([A-Z][a-z]{2,}(?:[A-Z][a-z]{2,})*)?_?([^a-z].*)", name)
    maker, model = (parts[1], parts[2]) if parts else (None, name)
    maker = maker or driver.__module__.removesuffix(f".{driver.__module__.split('.')[-1]}").split(".")[-1]
    digits = max(re.findall(r"\d+", name), key=len, default=name)
    named = [word for word in words if re.search(r"\d\d", word) and not re.search(r"[. ]", word)]
    alike = sorted(
        (word for word in named if digits in word), key=lambda word: (word != model, word not in name)
    )
    models = [*alike[: alike[0] in name if alike else 0], model, *alike, f"MODEL {model}", f"{model}-2Port"]
    models += [*(name[at:] for at in range(len(name) - 2)), *named[:40]]
    return [f"{maker},{each},SIM001,99.9.9" for each in dict.fromkeys(models)]


def shapes(query: str, words: Iterable[str]) -> Iterator[str]:
    """Forms of a reply, with `FIELD` where the value goes."""
    header = query.replace("?", "").strip()
    yield FIELD
    for before in (header, header.split(" ")[0], ECHO, header[:1], header[1:], "X", "XX", "XXX", "XXXX"):
        for separator in (" ", "", "=", ":", ","):
            yield before + separator + FIELD
    yield from (f'"{FIELD}"', f"{FIELD} X", f"{FIELD}X", f"{FIELD}XX", f"X {FIELD} X", f"X {FIELD}X")
    yield from (f"X X {FIELD}", f"X = {FIELD} X", f"{FIELD};0", f"0;{FIELD}")
    for word in words:
        yield from (word + FIELD, FIELD + word, f"{word} {FIELD}", f"{header} {FIELD}{word}")


def replies(query: str, words: list[str]) -> Iterator[str]:
    yield from _PLAIN
    yield from words
    for count in _FIELD_COUNTS:
        yield from (",".join("0" * count), ",".join("1" * count))
    for shape in shapes(query, words):
        yield shape.replace(FIELD, "0")
