"""Loads a DBC that cantools refuses, by leaving out only the statements at fault.

cantools stays the judge of what is readable. It is given the definitions of attributes, which any statement
may need, and then ever smaller parts of the rest, until each flaw is down to one statement.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cantools.database.can.formats import dbc
from cantools.database.can.internal_database import InternalDatabase

from sims.sources.dbc.flaws import EXTENDED_FLAG, Flaws
from virtual_bus.errors import BenchError
from virtual_bus.model.frames import EXTENDED_ID_BITS, STANDARD_ID_BITS

_MOST_UNREADABLE = 1000
_LONGEST_STATEMENT = 1 << 20
_LONGEST_WITHOUT_MESSAGE = 64 << 10

_KEYWORD = r"(?:VERSION|(?:NS|BS|BU|BO|SG|EV|CM|BA|VAL|SIG|SGTYPE|ENVVAR|CAT)_\w*)"
_STATEMENT = re.compile(
    rf"""
    (?:BO_|SG_)[ \t].* | //.*                  # These take one line.
    | (?: \\" | "(?:\\"|[^"\n])*+"             # Any other goes on through its strings,
        | "(?:\\"|[^"])*+"(?=\s*;)             # of which the last may have several lines,
        | [^;\n] | ;(?![ \t]*\n)               # until a semicolon ends a line,
        | \n(?![ \t]*{_KEYWORD}[ \t]*[^\w\s]|[ \t]*{_KEYWORD}[ \t]+\w)  # or the next statement begins.
      )++;?
    | ;
    """,
    re.VERBOSE,
)
_NOT_SPACE = re.compile(r"\S")
_MESSAGE_ID = re.compile(
    r"""(?: BO_ | BO_TX_BU_ | VAL_ | SIG_VALTYPE_ | SIG_GROUP_ | SG_MUL_VAL_ | CM_\s+(?:BO_|SG_)
          | BA_\s*"[^"]*"\s*(?:BO_|SG_) ) \s+ ([0-9]{1,10})\b""",
    re.VERBOSE,
)
_MULTIPLEXER = re.compile(r"SG_\s+\S+\s+(?:m\d+)?M\s*:")
_WITHOUT_MEANING = re.compile(r"NS_\s*:[\w\s]*|//.*")
_SEPARATOR = 'CM_ "";'
"""An empty comment, put between statements so that an unfinished statement cannot run on into the next."""
_ERROR_MARK = ">>!<<"
"""cantools puts this before the word at which it stopped."""


class Statement(NamedTuple):
    line: int
    text: str

    @property
    def keyword(self) -> str:
        return self.text.split(maxsplit=1)[0]


Group = list[Statement]
"""A message's `BO_` line, its signals and whatever refers to it, or else one statement that stands alone."""


def in_one_line(error: Exception) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", str(error))[:300] or type(error).__name__


def refuse_junk(text: str) -> None:
    """Refuse what is plainly no DBC. cantools would cut all of it into words first, which takes long."""
    if len(text) > _LONGEST_WITHOUT_MESSAGE and not re.search(r"BO_\s+\d", text):
        raise BenchError('it has no message; a DBC has lines such as "BO_ 256 Status: 8 Ecu"')
    strays = 0
    for statement in _split(text):
        if len(statement.text) > _LONGEST_STATEMENT:
            raise BenchError(f"line {statement.line}: a statement may take at most 1 MiB")
        strays += not re.match(_KEYWORD, statement.text)
        _refuse_too_many(strays)


def load_readable_part(text: str, flaws: Flaws) -> InternalDatabase | None:
    """Load the statements that can be read, and warn of the rest.

    If no CAN message can be read, return None and do not warn.
    """
    statements = list(_split(text))
    sieve = _Sieve()
    statements = sieve.with_wide_ids_extended(statements)
    sieve.define([each for each in statements if each.keyword.startswith("BA_DEF_")])
    groups = _grouped([each for each in statements if not each.keyword.startswith("BA_DEF_")])
    readable = sieve.readable_groups(groups)
    database = _load([*sieve.definitions, *readable])
    if not database.messages:
        return None
    for line, problem in sorted(sieve.problems):
        flaws.at_line(line, problem)
    return database


def _refuse_too_many(unreadable: int) -> None:
    if unreadable > _MOST_UNREADABLE:
        raise BenchError(f"more than {_MOST_UNREADABLE} statements cannot be read")


def _split(text: str) -> Iterator[Statement]:
    line, counted_to, position = 1, 0, 0
    while (first := _NOT_SPACE.search(text, position)) and (found := _STATEMENT.match(text, first.start())):
        line += text.count("\n", counted_to, found.start())
        counted_to, position = found.span()
        if not _WITHOUT_MEANING.fullmatch(found[0]):
            yield Statement(line, found[0])


def _grouped(statements: list[Statement]) -> list[Group]:
    groups: list[Group] = []
    messages: dict[str, Group] = {}
    latest: Group | None = None
    others = []
    for statement in statements:
        if statement.keyword == "BO_":
            groups.append(latest := [statement])
            if found := _MESSAGE_ID.match(statement.text):
                messages.setdefault(found[1], latest)
        elif statement.keyword == "SG_" and latest:
            latest.append(statement)
        else:
            others.append(statement)
    for statement in others:
        if (found := _MESSAGE_ID.match(statement.text)) and found[1] in messages:
            messages[found[1]].append(statement)
        else:
            groups.append([statement])
    return groups


def _load(statements: Sequence[Statement]) -> InternalDatabase:
    parts = (each.text if each.keyword == "SG_" else f"{_SEPARATOR}\n{each.text}" for each in statements)
    return dbc.load_string("\n".join([*parts, _SEPARATOR]), strict=False)


class _Sieve:
    def __init__(self) -> None:
        self.definitions: list[Statement] = []
        self.problems: list[tuple[int, str]] = []
        self._unreadable = 0

    def with_wide_ids_extended(self, statements: list[Statement]) -> list[Statement]:
        """Add the flag of an extended ID wherever an ID of more than 11 bits lacks it."""
        mended = []
        for line, text in statements:
            found = _MESSAGE_ID.match(text)
            if found and STANDARD_ID_BITS < int(found[1]).bit_length() <= EXTENDED_ID_BITS:
                flagged = int(found[1]) | EXTENDED_FLAG
                mended.append(Statement(line, f"{text[: found.start(1)]}{flagged}{text[found.end(1) :]}"))
                if mended[-1].keyword == "BO_":
                    problem = f"the ID {found[1]} has more than 11 bits, so it is taken as extended"
                    self.problems.append((line, f"{problem}; write it as {flagged}"))
            else:
                mended.append(Statement(line, text))
        return mended

    def define(self, definitions: list[Statement]) -> None:
        # cantools uses some definitions only when it builds a message, so a sample message is loaded too.
        sample = Statement(0, "BO_ 0 Sample: 0 Node")
        self.definitions = self._extend([sample], definitions)[1:]

    def readable_groups(self, groups: list[Group]) -> list[Statement]:
        statements = [statement for group in groups for statement in group]
        if not self._refusal(statements):
            return statements
        if len(groups) > 1:
            middle = len(groups) // 2
            return self.readable_groups(groups[:middle]) + self.readable_groups(groups[middle:])
        head, *rest = statements
        if refusal := self._refusal([head]):
            self._leave_out(head, refusal)
            return []
        kept = self._extend([head], rest)
        if any(_MULTIPLEXER.match(each.text) and each not in kept for each in rest):
            self._leave_out(head, "its multiplexer cannot be read")
            return []
        return kept

    def _extend(self, kept: list[Statement], candidates: list[Statement]) -> list[Statement]:
        """Return `kept`, followed by those of the candidates that cantools can read after it."""
        if not (refusal := self._refusal(kept + candidates)):
            return kept + candidates
        if len(candidates) == 1:
            self._leave_out(candidates[0], refusal)
            return kept
        middle = len(candidates) // 2
        return self._extend(self._extend(kept, candidates[:middle]), candidates[middle:])

    def _refusal(self, statements: list[Statement]) -> str | None:
        """Why cantools refuses these statements, if it does."""
        try:
            _load(self.definitions + statements)
        except KeyError as error:
            return f"{in_one_line(error)} is not defined"
        except Exception as error:  # cantools raises many kinds of exception.
            if f"{_ERROR_MARK}{_SEPARATOR}" in str(error):
                return "it ends too soon; is a semicolon missing?"
            # cantools counts lines in the part that it was given, not in the file, so its position is cut.
            return re.sub(r"^Invalid syntax at line \d+, column \d+", "invalid syntax", in_one_line(error))
        return None

    def _leave_out(self, statement: Statement, reason: str) -> None:
        self._unreadable += 1
        _refuse_too_many(self._unreadable)
        what = {"BO_": "message", "SG_": "signal"}.get(statement.keyword, "statement")
        self.problems.append((statement.line, f"this {what} is left out: {reason}"))
