"""Infers fixed answers, settings with their readbacks, and measurements from a text protocol's exchanges.

Nothing is made up. An exchange that fits none of the three is listed as unexplained, and a command that was
never seen stays an error. The result is in pyvisa-sim's terms: a fixed answer is a dialogue, and a setting is
a property.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import filterfalse, pairwise
from typing import Any, NamedTuple

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# Each of the next three patterns has three groups: the text before a value, the value, and the text after it.
_ONE_NUMBER = re.compile(rf"(.*?)({_NUMBER})([^\d?]*)")
_LAST_WORD = re.compile(r"(.*[ =])([^ =?]+)()")
_LITERAL = re.compile(r"""(.*?[ =])("[^"]*"|'[^']*'|(?:0x|#H)[0-9A-F]+)()""", re.I)
_CHANNEL_LIST = re.compile(r"(.*?)(,\s*\(@[\d,: ]*\))?\Z", re.S)
_LONGEST_SETTING = 200
"""A command or a reply with more characters than this is not searched for a number."""
_MOST_CANDIDATES = 32
"""How many queries are tried as a setting's readback, and how many recent settings a query may follow."""
_MOST_SAMPLES = 3
"""How many replies are used to guess the format of a readback."""


class Exchange(NamedTuple):
    """One request and its reply, without their terminators."""

    serial: int
    request: str
    reply: str | None


@dataclass
class Learnt:
    dialogues: list[dict[str, str]] = field(default_factory=list)
    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    measurements: int = 0
    tolerance: float = 0
    """A measurement is answered at random within its recorded range. This is the widest such range."""
    unexplained: list[tuple[int, str]] = field(default_factory=list)
    """The serial number of each exchange that could not be explained, with the reason."""


class _Parts(NamedTuple):
    before: str
    value: str
    after: str


def _split(text: str) -> _Parts | None:
    """Split a command around its value, which is its last number, or else its last word.

    A SCPI channel list at the end, as in `VOLT 5, (@1)`, is not the value.
    """
    if len(text) > _LONGEST_SETTING:
        return None
    text, channels = _CHANNEL_LIST.findall(text)[0]
    number, word = _ONE_NUMBER.fullmatch(text), _LAST_WORD.fullmatch(text)
    # In `OUTP1 ON`, the last number is part of the header.
    in_header = number and word and number.end(2) <= word.start(2) and not number[1].endswith((" ", "="))
    is_quoted = word and word[2].startswith(('"', "'"))
    found = _LITERAL.fullmatch(text) or (word if in_header or is_quoted else number or word)
    return _Parts(found[1], found[2], found[3] + channels) if found else None


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(_NUMBER, text))


def _number_formats(sample: str) -> Iterator[str]:
    """The format specs that could have written this number."""
    mantissa = sample.lower().partition("e")[0]
    places = len(mantissa.partition(".")[2])
    for sign in ("", "+"):
        yield from (f"{sign}.15g", *(f"{sign}.{places}{letter}" for letter in "feE"))
        yield from (f"{sign}0{len(sample)}.{places}f", sign, f"{sign}g", f"{sign}.15G")


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _header(text: str) -> str:
    """A name that a setting shares with its query: `sour_volt` for both `SOUR:VOLT ` and `SOUR:VOLT?`."""
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


class _Readback(NamedTuple):
    """A query that reads a setting back, and the template of its reply."""

    rank: int
    """How many more replies the template explains than it misses."""
    query: str
    template: str
    default: str
    refused: set[str]
    """The commands that never had an effect."""
    misses: list[Exchange]
    """The queries whose reply changed to something that no command had set."""


class _Setting:
    """Commands that differ only in a value, which stands between the texts `before` and `after`."""

    def __init__(self, before: str, after: str) -> None:
        self.before, self.after = before, after
        self.commands: list[Exchange] = []
        self.followers: Counter[str] = Counter()
        """How often each query came soon after one of the commands."""

    def value(self, command: Exchange) -> str:
        return command.request[len(self.before) : len(command.request) - len(self.after)]

    def is_related(self, query: str) -> bool:
        return _header(query) == _header(self.before + self.after)

    def readback(self, queries: Sequence[Exchange], turns: int, kind: type) -> _Readback | None:
        """Return how the repeats of one query read this setting back, or None if they do not.

        Either the query has the setting's header, or its replies must be seen to change with the setting.
        `turns` is how often the reply changes. A query with another header is ruled out at once if its reply
        never changes, or changes more often than the setting is written. `kind` is the type of the setting's
        value, float or str.
        """
        query = queries[0].request
        related = self.is_related(query)
        if not related and not 0 < turns <= len(self.commands):
            return None
        history = sorted([*self.commands, *queries])
        best = None
        for before, spec, after in dict.fromkeys(self._templates(history, query, kind)):
            placeholder = f"{{:{spec}}}" if spec else "{}"
            template = _escaped(before) + placeholder + _escaped(after)
            first = (queries[0].reply or "").removeprefix(before).removesuffix(after)
            shown = queries[0].reply  # The latest reply.
            pending = None  # The latest command since that reply.
            # A hit is a reply that shows the value of the command before it, and a change is a hit that
            # differs from the previous reply. `taken` holds the commands that had a hit, and `ignored` those
            # after which the reply stayed as it was without showing their value.
            hits = 0
            changes = 0
            taken = set()
            ignored = set()
            misses = []
            for exchange in history:
                if exchange.request != query:
                    pending = exchange
                    continue
                if pending and template.format(kind(self.value(pending))) == exchange.reply:
                    hits += 1
                    if exchange.reply != shown:
                        changes += 1
                    taken.add(pending.request)
                elif exchange.reply != shown:
                    misses.append(exchange)
                    if not related:
                        break
                elif pending:
                    ignored.add(pending.request)
                shown = exchange.reply
                pending = None
            follows_setting = changes > 0 and not misses and hits > len(ignored)
            explained = hits > len(misses) if related else follows_setting
            rank = hits - len(misses)
            if explained and (kind is str or _is_number(first)) and (best is None or rank > best.rank):
                best = _Readback(rank, query, template, first, ignored - taken, misses)
        return best

    def _templates(self, history: Sequence[Exchange], query: str, kind: type) -> Iterator[_Parts]:
        """Ways in which the first few replies after a command could hold the command's value.

        In each `_Parts` that is yielded, a format spec stands in the place of the value.
        """
        # Each pair is a command and the query that comes directly after it.
        pairs = [pair for pair in pairwise(history) if pair[0].request != query == pair[1].request]
        for command, answer in pairs[:_MOST_SAMPLES]:
            reply, value = answer.reply or "", self.value(command)
            if kind is str and value in reply:
                before, _, after = reply.rpartition(value)
                yield _Parts(before, "", after)
            elif (
                kind is not str and len(reply) <= _LONGEST_SETTING and (found := _ONE_NUMBER.fullmatch(reply))
            ):
                yield from (_Parts(found[1], spec, found[3]) for spec in _number_formats(found[2]))


def learn(exchanges: Sequence[Exchange]) -> Learnt:
    by_request: dict[str, list[Exchange]] = defaultdict(list)
    settings: dict[tuple[str, str], _Setting] = {}
    recent: dict[_Setting, None] = {}  # An ordered set of the latest settings, newest first.
    for exchange in exchanges:
        by_request[exchange.request].append(exchange)
        if exchange.reply is not None:
            for setting in recent:
                setting.followers[exchange.request] += 1
        if "?" not in exchange.request and (parts := _split(exchange.request)) and parts.before:
            setting = settings.setdefault((parts.before, parts.after), _Setting(parts.before, parts.after))
            setting.commands.append(exchange)
            recent = dict.fromkeys([setting, *recent][:_MOST_CANDIDATES])
    learnt = Learnt()
    commands: dict[str, list[Exchange]] = defaultdict(list)
    for setting in settings.values():
        for header in {_header(setting.before), _header(setting.before + setting.after)}:
            commands[header] += setting.commands
    by_header = {
        _header(request): request for request, each in by_request.items() if each[0].reply is not None
    }
    turns = {
        request: sum(one.reply != then.reply for one, then in pairwise(each))
        for request, each in by_request.items()
    }
    # pyvisa-sim takes the first setter that fits, so `VOLT RANGE {}` must stand before `VOLT {}`.
    for setting in sorted(settings.values(), key=lambda each: -len(each.before + each.after)):
        _learn_setting(setting, by_request, by_header, turns, learnt)
    for request, repeats in by_request.items():
        _learn_answer(request, repeats, commands[_header(request)], learnt)
    return learnt


def _learn_setting(
    setting: _Setting,
    by_request: dict[str, list[Exchange]],
    by_header: dict[str, str],
    turns: dict[str, int],
    learnt: Learnt,
) -> None:
    """Add a property for a setting, if the traffic shows one, and remove its requests from `by_request`."""
    reply = Counter(command.reply for command in setting.commands).most_common(1)[0][0]
    commands = [each for each in setting.commands if each.reply == reply and each.request in by_request]
    numeric = [command for command in commands if _is_number(setting.value(command))]
    kind = float if numeric else str
    setting.commands = numeric or commands
    own = {command.request for command in setting.commands}
    likely = [by_header.get(_header(setting.before + setting.after))]
    likely += [query for query, _ in setting.followers.most_common(_MOST_CANDIDATES)]
    queries = [query for query in dict.fromkeys(likely) if own and query in by_request and query not in own]
    # A query with the setting's own header outranks all others.
    for group in filter(setting.is_related, queries), filterfalse(setting.is_related, queries):
        readbacks = (setting.readback(by_request[query], turns[query], kind) for query in group)
        found = [readback for readback in readbacks if readback]
        if found:
            break
    best = max(found, key=lambda each: each.rank, default=None)
    # With no readback, a setting needs at least two different numbers, and no reply.
    if not best and (len(own) < 2 or kind is str or reply is not None):
        return
    entry: dict[str, Any] = {"default": best.default if best else setting.value(setting.commands[0])}
    if best:
        entry["getter"] = {"q": best.query, "r": best.template}
        del by_request[best.query]
        for miss in best.misses:
            learnt.unexplained.append(
                (miss.serial, f"{miss.request!r} gave {miss.reply!r}, which nothing had set")
            )
    entry["setter"] = {"q": f"{_escaped(setting.before)}{{}}{_escaped(setting.after)}"}
    if reply is not None:
        entry["setter"]["r"] = reply
    entry["specs"] = {"type": kind.__name__}
    _add_property(_header(setting.before), entry, learnt)
    for request in own - (best.refused if best else set()):
        del by_request[request]


def _add_property(name: str, entry: dict[str, Any], learnt: Learnt) -> None:
    is_free = name and name not in learnt.properties
    learnt.properties[name if is_free else f"{name}_{len(learnt.properties)}"] = entry


def _learn_answer(
    request: str, repeats: Sequence[Exchange], commands: Sequence[Exchange], learnt: Learnt
) -> None:
    """Add a dialogue for a request that no setting explains.

    `commands` are the setting commands that have the same header as the request. A reply that changes by
    itself may be a measurement, but a reply that changes only after one of those commands is not.
    """
    replies = Counter(exchange.reply for exchange in repeats)
    usual = replies.most_common(1)[0][0]
    if "RANDOM" in (usual or ""):
        problem = f"{request!r} is left out, as pyvisa-sim takes the word RANDOM in a reply for its own"
        learnt.unexplained.append((repeats[0].serial, problem))
        return
    history = sorted([*commands, *repeats], key=lambda each: each.serial) if len(replies) > 1 else ()
    drifts = any(
        one.request == request == then.request and one.reply != then.reply for one, then in pairwise(history)
    )
    if drifts and (measured := _measurement([reply or "" for reply in replies], learnt)):
        usual = measured
    elif len(replies) > 1:
        odd = next(exchange for exchange in repeats if exchange.reply != usual)
        problem = (
            f"{request!r} had {len(replies)} different replies, such as {odd.reply!r}; it gets {usual!r}"
        )
        learnt.unexplained.append((odd.serial, problem))
    learnt.dialogues.append({"q": request} | ({} if usual is None else {"r": usual}))


def _measurement(replies: Sequence[str], learnt: Learnt) -> str | None:
    """Return a `RANDOM` template if the replies differ in only one number, and otherwise None.

    A number that is only ever 0 or 1 is taken for a state, not a measurement.
    """
    pieces = [re.split(f"({_NUMBER})", reply) for reply in replies if len(reply) <= _LONGEST_SETTING]
    if len(pieces) < len(replies) or len(set(map(len, pieces))) > 1:
        return None
    varying = [at for at, column in enumerate(zip(*pieces, strict=True)) if len(set(column)) > 1]
    if len(varying) != 1:
        return None
    [at] = varying
    if at % 2 == 0:  # Splitting leaves the numbers at odd indexes, so it is text that varies.
        return None
    texts = [each[at] for each in pieces]
    numbers = [float(text) for text in texts]
    least, most = min(numbers), max(numbers)
    if {*texts} <= {"0", "1"} or not math.isfinite(most - least):
        return None
    specs = [spec for spec in _number_formats(max(texts, key=len)) if spec[-1:] in ("f", "e", "E")]
    spec = max(specs, key=lambda spec: sum(format(float(text), spec) == text for text in texts))
    learnt.measurements += 1
    learnt.tolerance = max(learnt.tolerance, most - least)
    # pyvisa-sim reads a negative bound only if it is a whole number, and reads no exponent. So a range with
    # no positive number is written as a minus sign before a positive range, and any other negative bound is
    # rounded up.
    sign = ""
    if least < 0 and most <= 0:
        sign = "-"
        least, most = abs(most), abs(least)
        spec = spec.removeprefix("+")
    bounds = [f"{Decimal(str(math.ceil(bound) if bound < 0 else bound)):f}" for bound in (least, most)]
    before, after = (_escaped("".join(part)) for part in (pieces[0][:at], pieces[0][at + 1 :]))
    return f"{before}{sign}{{RANDOM({', '.join(bounds)}, 1):{spec}}}{after}"
