"""A YAML file in which every scalar is text, as pyvisa-sim reads it, and every node knows its place.

An alias is never expanded in memory, and what is read through aliases is counted against a limit.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import yaml

from sims.files.reading import read_limited
from virtual_bus.errors import BenchError, place

LARGEST_FILE = 2 << 20
_MOST_ENTRIES = 500_000
_DEEPEST_VALUE = 20
_CHARACTERS_PER_ENTRY = 100
"""This many characters of text count as one of `_MOST_ENTRIES`, since an alias can repeat a long text."""


@dataclass
class Reading:
    """What has been found while reading one file, and the files that it names."""

    entries: int = 0
    ignored: dict[str, None] = field(default_factory=dict)
    """The keys that mean nothing where they stand, each with its place."""
    unusable: dict[str, None] = field(default_factory=dict)
    """What is wrong with each entry that cannot be served, with its place."""
    lost_resources: list[str] = field(default_factory=list)
    """The problems for which a whole resource was left out."""
    files: dict[Path, "Node"] = field(default_factory=dict)

    def open(self, path: Path) -> "Node":
        if path not in self.files:
            self.files[path] = Node(_compose(path), path, self)
        return self.files[path]

    @contextmanager
    def entry(self) -> Iterator[list[str]]:
        """Guard the reading of one entry.

        A `BenchError` ends only the `with` block. Its text is added to `unusable`, and to the yielded list.
        """
        problems: list[str] = []
        try:
            yield problems
        except BenchError as error:
            if self.entries > _MOST_ENTRIES:
                raise
            problems.append(str(error))
            self.unusable[str(error)] = None

    def count(self, entries: int, node: "Node") -> None:
        self.entries += entries
        if self.entries > _MOST_ENTRIES:
            node.refuse(f"with its aliases and channels written out, the file passes {_MOST_ENTRIES} entries")


def _compose(path: Path) -> yaml.Node:
    with place(path):
        data = read_limited(path, LARGEST_FILE, "a pyvisa-sim file", "split it")
    try:
        root: yaml.Node | None = yaml.compose(data, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BenchError(f"{path}:{line}: {error.problem}; check the indentation and the quotes") from None
    except yaml.YAMLError as error:
        raise BenchError(f"{path}: {str(error).splitlines()[0]}; save it as UTF-8 text") from None
    except RecursionError:
        raise BenchError(f"{path}: it is nested too deeply") from None
    if root is None:
        raise BenchError(f"{path}: the file is empty")
    return root


@dataclass
class Node:
    _node: yaml.Node
    path: Path
    reading: Reading

    @property
    def place(self) -> str:
        return f"{self.path}:{self._node.start_mark.line + 1}"

    @property
    def is_text(self) -> bool:
        return isinstance(self._node, yaml.ScalarNode)

    @property
    def text(self) -> str:
        if not self.is_text:
            self.refuse('expected text; put it in quotes, as in "{:d}"')
        self.reading.count(len(self._node.value) // _CHARACTERS_PER_ENTRY, self)
        if found := re.search("[\ud800-\udfff]", self._node.value):
            self.refuse(f"\\u{ord(found[0]):x} is half of a UTF-16 pair; type the character itself")
        return str(self._node.value)

    @property
    def texts(self) -> list[str]:
        """A list's items. In place of a list, pyvisa-sim takes a table's keys or a text's characters."""
        if self.is_text:
            self.reading.count(len(self.text), self)
            return list(self.text)
        if isinstance(self._node, yaml.MappingNode):
            return list(self.table())
        return [each.text for each in self]

    def plain(self, depth: int = 0) -> Any:
        """The node's content as text, lists and dictionaries."""
        if depth > _DEEPEST_VALUE:
            self.refuse("it is nested too deeply")
        if isinstance(self._node, yaml.MappingNode):
            return {key: each.plain(depth + 1) for key, each in self.table().items()}
        return self.text if self.is_text else [each.plain(depth + 1) for each in self]

    def refuse(self, problem: str) -> NoReturn:
        raise BenchError(f"{self.place}: {problem}")

    def __iter__(self) -> Iterator["Node"]:
        return map(self._child, self._children(yaml.SequenceNode, "a list, with a - before each item"))

    def table(self, *known: str, needs: tuple[str, ...] = ()) -> dict[str, "Node"]:
        """The node as a table, which must have every key in `needs`.

        If `known` keys are given, a key that is neither known nor needed is reported as ignored.
        """
        table = {}
        for key, value in self._children(yaml.MappingNode, "lines of KEY: VALUE"):
            name = self._child(key).text
            table[name] = self._child(value)
            if known and name not in (*known, *needs):
                self.reading.ignored[f'"{name}" at {self._child(key).place}'] = None
        for name in needs:
            if name not in table:
                self.refuse(f'the key "{name}" is missing')
        return table

    def _children(self, kind: type[yaml.Node], expected: str) -> list[Any]:
        # An empty node of any kind, such as a key with nothing after it, passes as having no children.
        if self._node.value and not isinstance(self._node, kind):
            self.refuse(f"expected {expected}")
        self.reading.count(len(self._node.value), self)
        return list(self._node.value)

    def _child(self, node: yaml.Node) -> "Node":
        return Node(node, self.path, self.reading)


Table = dict[str, Node]


def subtable(table: Table, key: str, *known: str) -> Table:
    """The table under a key that may be missing."""
    return table[key].table(*known) if key in table else {}
