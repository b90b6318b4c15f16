"""The rows of traffic that one open live page shows.

The whole log is filtered first, and repeated entries are merged. Only then are the rows cut to their limit.
"""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from sims.bench import Bench
from sims.control.exchanges import Exchanges
from virtual_bus.core.traffic import Entry

MOST_ROWS = 500
"""The most rows for one device, so that a talkative device cannot push out the rows of another."""
_ROWS_IN_ALL = 2000
"""The devices of a large bench share this many rows, but each keeps at least `_FEWEST_ROWS`."""
_FEWEST_ROWS = 50


def as_json(entry: Entry, *, whole: bool = False) -> dict[str, Any]:
    text, meaning, is_cut = entry.wording(whole=whole)
    fields = {
        "serial": entry.serial,
        "time": entry.time,
        "device": entry.device,
        "connection": entry.connection,
        "kind": entry.kind,
        "text": text,
    }
    return fields | ({"meaning": meaning} if meaning else {}) | ({"cut": True} if is_cut else {})


@dataclass
class _Row:
    """A run of equal entries, which the page shows as one."""

    first: Entry
    last: Entry
    follows: int
    """The connection whose latest request has led to these entries, or else 0."""
    count: int = 1


def _repeats(entry: Entry, earlier: Entry | None) -> bool:
    if earlier is None:
        return False
    return (entry.kind, entry.connection, entry.data) == (earlier.kind, earlier.connection, earlier.data)


class Rows:
    def __init__(self, bench: Bench, device: str | None, text: str, after: int) -> None:
        """Select the entries of `device`, or of all devices, that contain every word of `text`.

        The faults and the reply that follow a selected request are selected too. Entries with a serial
        number up to `after` are left out.
        """
        self._bench = bench
        self._device = bench[device].name if device else None
        self._words = text.lower().split()
        self._after = after
        self._share = (
            MOST_ROWS if device else max(_FEWEST_ROWS, min(MOST_ROWS, _ROWS_IN_ALL // len(list(bench))))
        )
        """How many rows each device keeps."""
        self._rows: dict[str, deque[_Row]] = defaultdict(lambda: deque(maxlen=self._share))
        self._judged: dict[str, tuple[Entry, bool]] = {}
        """Each device's latest entry, and whether that entry contains the search words."""
        self._exchanges: dict[str, Exchanges] = defaultdict(Exchanges)
        self._selected: dict[str, set[int]] = defaultdict(set)
        """For each device, the connections whose latest request contains the search words."""
        self._told: dict[str, list[str]] | None = None
        """The lists "full" and "dropped" (see `changes`), as they were last sent to the page."""
        self._is_abandoned = False

    def abandon(self) -> None:
        """Stop the search that another thread may be making, because nobody waits for its rows any more."""
        self._is_abandoned = True

    def changes(self) -> dict[str, Any] | None:
        """Return what has happened since the last call, or None if nothing has.

        The result holds the rows that are new or have grown. "full" names the devices that are at their limit
        of rows, "dropped" those whose log has lost old entries, and "reset" those whose rows the page must
        clear.
        """
        since, reset = self._after, {}
        for entry in self._bench.log(after=since):
            if self._is_abandoned:
                return None
            self._after = entry.serial
            if entry.kind == "control" and "reset" in entry.data:
                reset[entry.device] = True
                self._rows.pop(entry.device, None)
            elif self._device in (None, entry.device):
                self._take(entry)
        changed = [row for rows in self._rows.values() for row in rows if row.last.serial > since]
        runners = self._bench.engine.runners
        gaps = {
            "full": [name for name, rows in self._rows.items() if len(rows) == self._share],
            "dropped": [
                name for name in runners if runners[name].log.dropped and self._device in (None, name)
            ],
        }
        told, self._told = self._told, gaps
        if self._after == since and gaps == told:
            return None
        return gaps | {
            "serial": self._after,
            "share": self._share,
            "reset": [] if told is None else list(reset),
            "rows": [
                as_json(row.first) | {"count": row.count, "until": row.last.time, "follows": row.follows}
                for row in sorted(changed, key=lambda row: row.first.serial)
            ],
        }

    def _take(self, entry: Entry) -> None:
        follows = self._exchanges[entry.device].place(entry)
        if not self._is_wanted(entry, follows):
            return
        rows = self._rows[entry.device]
        if rows and _repeats(entry, rows[-1].last) and follows == rows[-1].follows:
            rows[-1].last = entry
            rows[-1].count += 1
        else:
            rows.append(_Row(entry, entry, follows))

    def _is_wanted(self, entry: Entry, follows: int) -> bool:
        """Whether the entry contains the search words, or follows a request which does."""
        if not self._words:
            return True
        earlier, found = self._judged.get(entry.device, (None, False))
        if not _repeats(entry, earlier):
            text, meaning, _ = entry.wording(whole=True)
            line = f"{entry.device}#{entry.connection} {entry.kind} {meaning or ''} {text}".lower()
            if type(entry.data) is bytes:  # Text is found even where it is shown as hexadecimal or escapes.
                line += f" {entry.data.decode(errors='replace').lower()}"
            found = all(word in line for word in self._words)
            self._judged[entry.device] = entry, found
        selected = self._selected[entry.device]
        if entry.kind == "in" and found and entry.connection:
            selected.add(entry.connection)
        elif entry.kind == "close" or (entry.kind == "in" and type(entry.data) is bytes):
            selected.discard(entry.connection)
        return found or follows in selected
