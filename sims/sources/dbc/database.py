"""Makes a device's spec for each bus of a CAN database.

A flaw in the database affects only the message or signal that has it, and the rest is still loaded.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cantools.database import Message, Signal

from sims.sources.base import device_name
from sims.sources.dbc.bits import FLOAT_LENGTHS, fits
from sims.sources.dbc.checksums import PROFILE_2, PROFILE_5, Checksum, e2e_checksum, signal_at
from sims.sources.dbc.device import RestBus
from sims.sources.dbc.flaws import Flaws
from sims.sources.dbc.layout import Layout, Layouts, Page
from sims.sources.dbc.options import FURTHER_OPTIONS, Names, code_in_options, configured
from sims.sources.dbc.reading import attribute, read_database
from sims.sources.dbc.timing import timing_of
from sims.sources.dbc.values import SignalValue, raw_range
from virtual_bus import CanFrame
from virtual_bus.errors import BenchError, quote
from virtual_bus.model.bitrates import Bitrates
from virtual_bus.model.frames import CLASSIC_LENGTH, FD_LENGTHS
from virtual_bus.model.spec import DeviceSpec

_LONGEST_SIGNAL = 64

logger = logging.getLogger("otdp_sim")


def specs_of(path: Path) -> list[DeviceSpec]:
    database, flaws = read_database(path)
    buses: dict[str | None, list[Message]] = defaultdict(list)
    for message in database.messages:
        buses[message.bus_name].append(message)
    is_j1939 = str(attribute(database, "ProtocolType")).upper() == "J1939"
    specs = []
    for bus, messages in (buses or {None: []}).items():
        layouts = [_layout(message, flaws, on_j1939=is_j1939) for message in _playable(messages, flaws)]
        nodes = {node.name for node in database.nodes} | {node for each in messages for node in each.senders}
        name = bus if bus and len(buses) > 1 else path.stem
        rates = Bitrates(each.baudrate for each in database.buses if each.name == (bus or ""))
        spec = _spec(layouts, sorted(nodes), flaws, path).with_options(bitrate=rates)
        specs.append(replace(spec, name=device_name(name, "dbc")))
    flaws.finish()
    if not buses:
        logger.warning("%s: it has no message to play, so the bus stays silent", path)
    return specs


def _spec(layouts: list[Layout], nodes: list[str], flaws: Flaws, path: Path) -> DeviceSpec:
    values = {value.name: value for layout in layouts for value in layout.values.values()}
    checksums = {}
    for layout in layouts:
        checksums.update(_described_checksum(layout, flaws))
    spec = RestBus.device_spec().with_arguments(Layouts(layouts), checksums).with_values(values.values())
    messages = [layout.message.name for layout in layouts]
    return replace(
        spec.with_options(
            without=Names("node", nodes),
            counters=Names("signal", values),
            unchecked=Names("message", messages),
        ),
        configure=partial(configured, path, layouts, checksums),
        further_options=FURTHER_OPTIONS,
        code_in_options=code_in_options,
    )


def _id_text(message: Message) -> str:
    """A message's ID as candump writes it. An extended ID has more digits than a standard one."""
    return f"{message.frame_id:08X}" if message.is_extended_frame else f"{message.frame_id:03X}"


def _playable(messages: list[Message], flaws: Flaws) -> list[Message]:
    """The messages that fit a frame, each with an ID and a name of its own."""
    by_id: dict[str, Message] = {}
    names = set()
    for message in messages:
        id = _id_text(message)
        longest = CLASSIC_LENGTH if message.protocol == "j1939" else FD_LENGTHS[-1]
        if not 0 <= message.length <= longest:
            flaws.add(f"it is left out, as no frame holds its {message.length} bytes", message)
        elif message.is_container:
            flaws.add("it is left out, as container PDUs are not simulated", message)
        elif message.frame_id < 0:
            flaws.add("it is left out, as its ID is negative", message)
        elif id in by_id:
            flaws.add(f"it is left out, as {by_id[id].name} has the ID {id} too", message)
        else:
            if message.name in names:
                flaws.add(f"another message has this name, so this one is {message.name}_{id}", message)
                message.name = f"{message.name}_{id}"
            by_id[id] = message
            names.add(message.name)
    return list(by_id.values())


def _empty_frame(message: Message) -> CanFrame:
    fd = message.is_fd or message.length > CLASSIC_LENGTH
    switch = fd and str(attribute(message, "CANFD_BRS")) == "1"
    size = min(length for length in FD_LENGTHS if length >= message.length)
    # Only ARXML says what unused bits hold.
    unused = message.unused_bit_pattern & 0xFF if message.autosar else 0
    return CanFrame(message.frame_id, bytes([unused] * size), message.is_extended_frame, fd, switch)


def _layout(message: Message, flaws: Flaws, *, on_j1939: bool) -> Layout:
    _rename_twins(message, flaws)
    _mark_multiplexers(message, flaws)
    empty = _empty_frame(message)
    usable = {}
    for signal in message.signals:
        if problem := _problem(signal, message.length):
            flaws.add(f"it is left out, as {problem}", message, signal)
        else:
            start = _start_value(message, signal, flaws)
            usable[signal.name] = SignalValue(message, signal, start, len(empty.data))
    values: dict[str, SignalValue] = {}
    page = _page(message.signal_tree, usable, values)
    for name, value in usable.items():
        if name not in values:
            flaws.add("it is left out, as no multiplexer can select it", message, value.signal)
        elif value.has_impossible_range:
            flaws.add_range(message, value.signal)
    overlapping: dict[SignalValue, None] = {}
    _find_overlaps(page, 0, overlapping)
    for value in overlapping:
        flaws.add("it overlaps another signal, and the one that was set last wins", message, value.signal)
    is_j1939 = message.is_extended_frame and (on_j1939 or message.protocol == "j1939")
    return Layout(message, empty, values, page, timing_of(message, flaws), bool(overlapping), is_j1939)


def _rename_twins(message: Message, flaws: Flaws) -> None:
    uses: Counter[str] = Counter()
    for signal in message.signals:
        uses[signal.name] += 1
        if uses[signal.name] > 1:
            name = f"{signal.name}_{uses[signal.name]}"
            flaws.add(f"two signals have this name, so the second is {name}", message, signal)
            signal.name = name
    if len(uses) < len(message.signals):
        message.refresh(strict=False)


def _mark_multiplexers(message: Message, flaws: Flaws) -> None:
    selecting = {signal.multiplexer_signal for signal in message.signals}
    unmarked = [each for each in message.signals if each.name in selecting and not each.is_multiplexer]
    for signal in unmarked:
        flaws.add(
            "it selects other signals, so it is taken as a multiplexer; mark it with M", message, signal
        )
        signal.is_multiplexer = True
    if unmarked:
        message.refresh(strict=False)


def _problem(signal: Signal, size: int) -> str | None:
    """Why a signal cannot be a value, if it cannot."""
    if not 1e-300 < abs(signal.scale) < 1e300 or not abs(signal.offset) < 1e300:
        return "its factor must be finite and not 0, and its offset finite"
    if not fits(signal, size):
        return f"it does not lie within the message's {size} bytes"
    if signal.length > _LONGEST_SIGNAL:
        return f"a signal may have at most {_LONGEST_SIGNAL} bits"
    if signal.is_float and signal.length not in FLOAT_LENGTHS:
        return "a float has 16, 32 or 64 bits"
    return None


def _page(tree: Iterable[Any], usable: Mapping[str, SignalValue], reached: dict[str, SignalValue]) -> Page:
    """Make a page from cantools' tree, and add its values to `reached`.

    In the tree, a multiplexer is `{name: {raw number: tree}}`, and any other DBC signal is just its name.
    """
    page: Page = []
    for node in tree:
        for name, subtrees in ({node: {}} if isinstance(node, str) else node).items():
            if value := usable.get(name):
                lowest, highest = raw_range(value.signal)
                value.pages = sorted(raw for raw in subtrees if lowest <= raw <= highest)
                reached[name] = value
                page.append((value, {raw: _page(subtrees[raw], usable, reached) for raw in value.pages}))
    return page


def _find_overlaps(page: Page, taken: int, found: dict[SignalValue, None]) -> int:
    """Add to `found` the values that share bits with an earlier value of the same frame.

    `taken` is a mask of the bits that are in use outside this page. The result is that mask, with the bits of
    this page and of all its branches added.
    """
    for value, _ in page:
        if taken & value.bits.mask:
            found[value] = None
        taken |= value.bits.mask
    for _, branches in page:
        outside = taken
        for branch in branches.values():
            taken |= _find_overlaps(branch, outside, found)
    return taken


def _start_value(message: Message, signal: Signal, flaws: Flaws) -> float:
    """The raw start value. Some tools write a negative value as its unsigned bits."""
    start = attribute(signal, "GenSigStartValue") or signal.raw_initial or 0
    lowest, highest = raw_range(signal)
    if isinstance(start, int | float):
        if signal.is_signed and not signal.is_float and highest < start < 1 << signal.length:
            start -= 1 << signal.length
        if lowest <= start <= highest:
            return start if signal.is_float else round(start)
    flaws.add(f"its start value {quote(start)} does not fit, so it is 0", message, signal)
    return 0


def _described_checksum(layout: Layout, flaws: Flaws) -> dict[SignalValue, Checksum]:
    """The E2E protection that an ARXML file gives a message, if any."""
    message = layout.message
    if not message.autosar:
        return {}
    if message.autosar.is_secured:
        flaws.add("its SecOC authenticator is not computed", message)
    if not (e2e := message.autosar.e2e):
        return {}
    profiles = {"2": (PROFILE_2, 0xFF), "5": (PROFILE_5, 0xFFFF)}
    problem = "only profiles 2 and 5 are built in"
    if known := profiles.get(re.sub(r"^[A-Za-z_]*0?", "", str(e2e.category))):
        profile, mask = known
        problem = f"no signal lies where {profile} has its CRC"
        if value := signal_at(layout, mask):
            try:
                return {value: e2e_checksum(profile, None, layout, value)}
            except BenchError as error:
                problem = str(error)
    flaws.add(f"its E2E protection {quote(e2e.category)} is not computed: {problem}", message)
    return {}
