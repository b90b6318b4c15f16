"""Studies a driver, and gives the table of its device. This runs in a confined process of its own."""

import logging
import os
import pickle
import re
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sims.sources.code import import_beside
from sims.sources.driver import guesses
from sims.sources.driver.confinement import Confinement
from sims.sources.driver.knobs import knobs_of, library_of, open_driver
from sims.sources.driver.probing import Probe
from sims.sources.driver.table import ADDRESSES, Request, Table
from sims.sources.driver.vocabulary import words_in
from sims.sources.driver.wire import Slot, Wire
from virtual_bus.errors import BenchError

_EFFORT = 20_000


def study_confined(request: Request) -> Table | str:
    """Confine this process for good. Return the driver's table, or the reason why there is none."""
    confinement = Confinement()
    logging.disable()
    warnings.simplefilter("ignore")
    wire = Wire({query: re.sub(r"\{[^{}]+\}", "0", reply) for query, reply in request.replies.items()})
    try:
        driver = getattr(import_beside(request.module, Path(request.folder)), request.name)
    except (Exception, SystemExit) as error:
        return f"cannot load it: {type(error).__name__}: {error}"
    confinement.is_importing = False
    try:
        library_of(driver)
        return _study(driver, request, wire)
    except BenchError as error:
        return str(error)


def _study(driver: type, request: Request, wire: Wire) -> Table:
    strings = guesses.source_strings(driver)
    words = [each for each in strings if re.fullmatch(r"[\w /+.-]{1,16}", each)]
    framing_words = guesses.framing_words(driver)
    identities = guesses.identities(driver, words)
    wire.known["*IDN?", 0] = identities[0]

    def opening_guesses(slot: Slot) -> Iterator[str]:
        if "IDN" in slot[0].upper():
            yield from identities
        yield from guesses.replies(slot[0], framing_words)
        yield from words

    opened = {}
    terminators = {}
    failure: Any = None
    for kind, address in ADDRESSES.items():
        opening = partial(open_driver, driver, address, request.arguments)
        wire.resource = None
        # A search that has failed on one kind of link would fail again on the next.
        outcome = (
            wire.run(opening)
            if failure and failure.reads
            else wire.satisfy(opening, opening_guesses, _EFFORT)
        )
        if outcome.error:
            failure = failure if failure and failure.reads else outcome
        elif wire.resource:
            opened[kind] = outcome, wire.resource
            terminators[kind] = wire.terminators
    if not opened:
        raise BenchError(_why_unopened(failure))
    outcome, wire.resource = next(iter(opened.values()))

    # Everything is read before anything is set, since a setting may change how the driver reads.
    hopeless: set[tuple[str, bool]] = set()
    probes = [(knob.name, Probe(wire, knob, framing_words, hopeless)) for knob in knobs_of(outcome.result)]
    answered = dict(wire.known)
    entries, left_out = [], []
    for name, probe in probes:
        if entry := probe.entry():
            entries.append(entry)
        elif probe.first_read.reads:
            left_out.append(name)
    fixed: dict[str, tuple[str, ...]] = {}
    for (command, _), line in sorted((wire.known | answered).items()):
        fixed[command] = (*fixed.get(command, ()), line)
    sent = {command for each, _ in opened.values() for command in each.writes}
    literals = {each.strip() for each in strings if " " in each and "\n" not in each.strip()}
    queries = [entry.reading.query for entry in entries if entry.reading]
    settings = [f"{entry.writing.before} {entry.writing.after}" for entry in entries if entry.writing]
    vocabulary = words_in([*strings, *fixed, *sent, *queries, *settings])
    return Table(terminators, entries, fixed, sent, literals, vocabulary, left_out)


def _why_unopened(failure: Any) -> str:
    if not failure:
        return "its constructor opens no VISA resource"
    reason = f"its constructor failed: {type(failure.error).__name__}: {failure.error}"
    if failure.reads:
        query, _ = list(failure.reads)[-1]
        return f'{reason}. It had last asked "{query}"; the option `replies` can give the answer'
    if isinstance(failure.error, TypeError):
        return f"{reason}. The option `arguments` can give its keyword arguments"
    return reason


def main() -> None:
    """Take a request on stdin, and give its result on stdout. What the driver prints goes to stderr."""
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path[:], request = pickle.load(sys.stdin.buffer)
    pickle.dump(study_confined(request), results)
    results.flush()
    os._exit(0)  # The driver's threads and destructors must not delay the end.


if __name__ == "__main__":
    main()
