"""Works out how one property or parameter uses the wire, by calling it with values and with replies.

Nothing is taken on trust: a conversion is kept only if the driver has been seen to follow it. A "field" is
the part of a command or a reply that carries the value.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from sims.sources.driver import guesses
from sims.sources.driver.knobs import Domain, Knob
from sims.sources.driver.scales import fit_scale, numbers_to_set, plain, scale_of
from sims.sources.driver.table import ECHO, FIELD, NUMBER, Entry, Level, Reading, Writing
from sims.sources.driver.wire import Outcome, Slot, Wire

_EFFORT = 700
"""How many reads and writes the driver may make in one search for replies."""
_MOST_COLUMNS = 25
_TEXTS = ("ALPHA", "OMEGB")
_SWITCHES = {True: ("1", "ON", "TRUE", "Y"), False: ("0", "OFF", "FALSE", "N")}

Sample = tuple[Any, Outcome]
"""A value that was set, and what the driver did with it."""


class Probe:
    def __init__(
        self, wire: Wire, knob: Knob, framing_words: list[str], hopeless: set[tuple[str, bool]]
    ) -> None:
        self._hopeless = hopeless
        """The failed searches for replies, each as the knob's name and whether it was being read.

        The name has no channel and no digits, so that one entry covers all channels.
        """
        self._wire = wire
        self._knob = knob
        self._words = list(dict.fromkeys([*knob.hints, *guesses.words_in(knob.code), *framing_words]))
        self.domain = knob.domain()
        self.first_read = self._read_first(knob.get) if knob.get else Outcome(None, None, [], {})

    def entry(self) -> Entry | None:
        samples = self._set_each(self.domain.choices)
        writing = self._writing(samples) if self._knob.set else None
        if self._knob.set and not writing:
            return None
        entry: Entry | None
        if writing and writing.choices and not writing.scale:
            entry = self._with_choices(writing, samples)
        else:
            entry = self._with_any_level(writing, samples)
        if entry and self._knob.set and (first := self.first_read).reads and not first.error:
            # A setting may change the driver's other commands, so restore its first value.
            self._wire.run(partial(self._knob.set, first.result))
        return entry

    def _read_first(self, get: Callable[[], Any]) -> Outcome:
        """Find a reply that the driver takes, and by preference one from which it makes a single value."""
        outcome = self._wire.run(get)
        if (separator := self._knob.separator) and outcome.reads:
            for count in range(2, _MOST_COLUMNS):
                trial = self._wire.run(get, {next(iter(outcome.reads)): separator.join("0" * count)})
                if not trial.error:
                    return trial
        if not outcome.error:
            self._wire.known.update(outcome.reads)
            return outcome

        def get_one() -> Any:
            # PyMeasure hands back a list, unparsed, whenever a reply has a comma.
            if isinstance(result := get(), list) and self._knob.is_declared:
                raise ValueError("a list")
            return result

        return self._satisfy(get_one, is_read=True)

    def _satisfy(self, action: Callable[[], Any], *, is_read: bool = False) -> Outcome:
        """Search for replies. A search that has failed is not repeated, even for another channel."""
        kind = re.sub(r".*\.|\d", "", self._knob.name), is_read
        effort = 0 if kind in self._hopeless else _EFFORT
        outcome = self._wire.satisfy(action, lambda slot: guesses.replies(slot[0], self._words), effort)
        if outcome.error and outcome.reads:
            self._hopeless.add(kind)
        return outcome

    # Setting

    def _set_each(self, values: Sequence[Any]) -> list[Sample]:
        samples: list[Sample] = []
        for value in values if self._knob.set else ():
            assert self._knob.set
            outcome = self._satisfy(partial(self._knob.set, value))
            if not outcome.error and outcome.writes:
                samples.append((value, outcome))
                if outcome.lines(outcome.writes[-1]) and "?" not in outcome.writes[-1]:
                    self._wire.usual = outcome.lines(outcome.writes[-1])[0]
        self._wire.usual = "0"
        return samples

    def _writing(self, samples: list[Sample]) -> Writing | None:
        """Find the form of the command that sets the value.

        `samples` has one sample for each of the driver's choices. If the value turns out to be a switch,
        samples for False and True are appended.
        """
        domain = self.domain
        if domain.span or not samples:
            is_number = domain.span or not isinstance(plain(self.first_read.result), bool | str)
            if is_number and (writing := _numeric_writing(self._set_each(numbers_to_set(domain)), domain)):
                for value, outcome in samples:
                    for command in outcome.writes:
                        if command.startswith(writing.before):
                            text = command.removeprefix(writing.before).removesuffix(writing.after)
                            writing.choices[text] = _level(value)
                return writing
        if domain.span:
            return None
        if not samples:
            texts = self._set_each(_TEXTS)
            is_switch = isinstance(plain(self.first_read.result), bool)
            if (
                len(texts) == 2
                and not is_switch
                and (commands := _commands(texts))
                and _TEXTS[0] in commands[0]
            ):
                before, _, after = commands[0].partition(_TEXTS[0])
                return Writing(before, after, _acknowledgement(texts[0][1], commands[0], _TEXTS[0]))
            if isinstance(self.first_read.result, str):
                return _numeric_writing(self._set_each(numbers_to_set(domain)), domain)
            if is_switch or not self._knob.get:
                samples += self._set_each([False, True])
        if not samples or not (commands := _commands(samples)):
            return None
        before, after = _frame(commands)
        fields = [command.removeprefix(before).removesuffix(after) for command in commands]
        levels = _alike([_level(value) for value, _ in samples])
        choices = dict(reversed(list(zip(fields, levels, strict=True))))
        return Writing(
            before,
            after,
            _acknowledgement(samples[0][1], commands[0], fields[0]),
            choices=choices,
            is_open=not domain.choices,
        )

    # Reading

    def _places(self, writing: Writing | None) -> Iterator[tuple[Slot, str]]:
        """Each line of a reply that might carry the value, with each form that the line might have."""
        slots = list(self.first_read.reads)
        if not writing and plain(self.first_read.result) is None:
            return
        for slot in sorted(slots[:4], key=lambda slot: "ERR" in slot[0].upper()):
            first = self.first_read.reads[slot]
            found = [first[: at.start()] + FIELD + first[at.end() :] for at in NUMBER.finditer(first)]
            echoed = [writing.before + FIELD + writing.after, FIELD + writing.after] if writing else []
            others = guesses.shapes(slot[0], self._words[:8]) if first != "0" and len(slots) < 3 else ()
            shapes = [*found, FIELD] if self._knob.separator else [FIELD, *found]
            # A value may be the whole reply to *IDN?, but not one part: setting that part would spoil the
            # identity that the driver checks.
            for shape in [FIELD] if "*IDN?" in slot[0] else dict.fromkeys([*shapes, *echoed, *others]):
                yield slot, shape

    def _read(self, slot: Slot, shape: str, text: str) -> Any:
        assert self._knob.get
        return self._wire.run(
            self._knob.get, self.first_read.reads | {slot: shape.replace(FIELD, text)}
        ).result

    def _reading(self, slot: Slot, shape: str) -> Reading:
        outcome = self.first_read._replace(reads=self.first_read.reads | {slot: shape})
        return Reading(slot[0], outcome.lines(slot[0]), separator=self._knob.separator or ",")

    def _with_choices(self, writing: Writing, samples: list[Sample]) -> Entry:
        levels = _alike([_level(value) for value, _ in samples])
        commands = _commands(samples)
        sent = [command.removeprefix(writing.before).removesuffix(writing.after) for command in commands]
        reading, most = None, -1
        for slot, shape in self._places(writing):
            fields = {}
            for index, ((value, _), level) in enumerate(zip(samples, levels, strict=True)):
                for text in _spellings(value, sent[index], index, self._words if shape == FIELD else []):
                    if _same(self._read(slot, shape, text), value):
                        fields[level] = text
                        break
                if index == 1 and not fields and most >= 0:
                    break
            if len(fields) > most:
                reading, most = self._reading(slot, shape), len(fields)
                reading.fields = dict(zip(levels, sent, strict=True)) | fields
            if most >= min(2, len(set(sent))):
                break
        first = plain(self.first_read.result)
        default = next((level for level in levels if level == first), levels[0])
        return Entry(
            self._knob.name, default, self._knob.unit, reading, writing, tuple(dict.fromkeys(levels))
        )

    def _with_any_level(self, writing: Writing | None, samples: list[Sample]) -> Entry | None:
        knob = self._knob
        default: Level = "" if writing and writing.takes_text else 0.0
        reading = None
        for slot, shape in self._places(writing):
            read = partial(self._read, slot, shape)
            is_choice = not writing and (
                self.domain.choices or isinstance(plain(self.first_read.result), bool)
            )
            if default != "" and not is_choice and (found := scale_of(read)):
                reading = self._reading(slot, shape)
                reading.scale, default = found
                break
            is_number = isinstance(plain(self.first_read.result), int | float) and not (
                writing and writing.takes_text
            )
            is_text = not (is_choice or is_number or (writing and writing.scale))
            if is_text and all(read(text) == text for text in _TEXTS):
                reading, default = self._reading(slot, shape), "0"
                break
            if not writing and len(fields := self._choices_read(read, shape)) > 1:
                reading = self._reading(slot, shape)
                reading.fields = fields
                return Entry(knob.name, next(iter(fields)), knob.unit, reading, None, tuple(fields))
        if not reading and writing and self.first_read.reads:
            # No reply made the driver return what it had set: perhaps it returns a number as text. So
            # the device answers with the setting as the driver wrote it.
            reading = self._reading(next(iter(self.first_read.reads)), FIELD)
            reading.scale = writing.scale
        if not reading and not writing:
            if self.first_read.reads and not self.first_read.error:
                self._wire.known = self.first_read.reads | self._wire.known
            return None
        first = plain(self.first_read.result)
        if writing and writing.scale:
            default = min(max(first if isinstance(first, int | float) else 0, writing.low), writing.high)
            default = round(default) if self.domain.whole and default == round(default) else float(default)
        elif first is not None and type(first) is type(default):
            default = first
        return Entry(knob.name, default, knob.unit, reading, writing)

    def _choices_read(self, read: Callable[[str], Any], shape: str) -> dict[Level, str]:
        """The reply for each result of a measurement that has a few results, such as a switch."""
        texts = ["0", "1", "OFF", "ON"]
        if shape == FIELD:
            texts += [*self._words, *map(str, range(2, max(16, len(self.domain.choices))))]
        fields: dict[Level, str] = {}
        for text in [*self._knob.hints, *texts]:
            if (level := plain(read(text))) is not None:
                fields.setdefault(level, text)
        if self.domain.choices:
            fields = {
                level: text for level, text in fields.items() if level in map(plain, self.domain.choices)
            }
        elif isinstance(plain(self.first_read.result), bool):
            fields = {level: text for level, text in fields.items() if isinstance(level, bool)}
        elif any(isinstance(level, float) for level in fields):
            return {}  # This is a quantity, and its conversion is not linear.
        return dict(zip(_alike(list(fields)), fields.values(), strict=True))


def _level(value: Any) -> Level:
    level = plain(value)
    return str(value) if level is None else level


def _alike(levels: list[Level]) -> list[Level]:
    """Convert choices of mixed types to one type."""
    kinds = set(map(type, levels))
    if len(kinds) <= 1:
        return levels
    if str not in kinds:
        return [float(level) if float in kinds else int(level) for level in levels]
    return [str(level) for level in levels]


def _same(read: Any, value: Any) -> bool:
    level, wanted = plain(read), plain(value)
    if isinstance(level, int | float) and isinstance(wanted, int | float):
        return math.isclose(level, wanted, rel_tol=1e-9)
    return level == wanted if wanted is not None else repr(read) == repr(value)


def _spellings(value: Any, sent: str, index: int, words: list[str]) -> Iterator[str]:
    """The texts with which an instrument might report a choice, the likeliest first."""
    bare = sent.strip("\"' ")
    texts = [sent, bare, f'"{bare}"', bare.upper(), bare.lower(), str(value), str(index)]
    texts.append(re.sub(r"\.0*$", "", bare))
    if isinstance(value, bool) or bare.upper() in ("ON", "OFF"):
        texts += _SWITCHES[value if isinstance(value, bool) else bare.upper() == "ON"]
    return iter(dict.fromkeys([*texts, *NUMBER.findall(sent), *words]))


def _commands(samples: list[Sample]) -> list[str]:
    """For each sample, the command that carries its value: its last command that not every sample sent."""
    shared = set.intersection(*(set(outcome.writes) for _, outcome in samples)) if len(samples) > 1 else set()
    own = [[each for each in outcome.writes if each not in shared] for _, outcome in samples]
    if len(samples) == 1:
        own = [[each for each in own[0] if "?" not in each]]
    return [commands[-1] for commands in own] if all(own) else []


def _shared_beginning(texts: list[str]) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns)


def _frame(commands: list[str]) -> tuple[str, str]:
    """The text that all commands have before and after their fields. No number or word is cut in two."""
    shared = _shared_beginning(commands)
    parted = re.match(r".*[\s=,(]", shared)
    before = parted[0] if parted else re.sub(r"[-+.\d]*$", "", shared)
    after = _shared_beginning([command[len(before) :][::-1] for command in commands])[::-1]
    return before, re.sub(r"^[\w.+'\"-]*", "", after) if len(commands) > 1 else ""


def _acknowledgement(outcome: Outcome, command: str, text: str) -> tuple[str, ...]:
    return tuple(
        FIELD if line == text != "0" else line.replace(command, ECHO) for line in outcome.lines(command)
    )


def _numeric_writing(samples: list[Sample], domain: Domain) -> Writing | None:
    if len(samples) < 2 or not (commands := _commands(samples)):
        return None
    for number in NUMBER.finditer(commands[0]):
        before, after = commands[0][: number.start()], commands[0][number.end() :]
        if number[0][0] in "+-" and len(number[0]) == 1:
            continue
        fields = [command.removeprefix(before).removesuffix(after) for command in commands]
        if not all(map(NUMBER.fullmatch, fields)) or len(set(fields)) < 2:
            continue
        if scale := fit_scale([value for value, _ in samples], fields):
            low, high = domain.span or (-math.inf, math.inf)
            if domain.span:  # The driver may round the ends of its span outwards.
                sent = [scale.level(float(each)) for each in fields]
                low, high = min(low, *sent), max(high, *sent)
            return Writing(
                before,
                after,
                samples[0][1].lines(commands[0]),
                scale,
                low,
                high,
                is_open=not (domain.span or domain.choices),
            )
    return None
