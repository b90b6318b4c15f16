"""The conversations in a capture, and the one that `--port` chooses."""

from collections import Counter
from collections.abc import Iterable

from sims.recordings.formats.captures import vxi11
from sims.recordings.formats.captures.flows import Conversation, Piece
from virtual_bus.errors import BenchError, quote
from virtual_bus.formatting import printable

_MOST_CONVERSATIONS = 10_000
_LISTED = 20
_TITLES = {"vxi11": "VXI-11 at ", "can": "CAN on "}


class Conversations:
    def __init__(self, port: str | None) -> None:
        self._port = (port or "").strip().lower()
        self._sizes: Counter[Conversation] = Counter()
        self.links: dict[Conversation, str] = {}
        """The link on which each conversation replays. Side channels, such as a portmapper, are left out."""

    def is_chosen(self, conversation: Conversation) -> bool:
        """Whether `--port` names the conversation: by its port, its host and port, or its whole URL."""
        url = str(conversation).lower()
        return self._port in (url, url.partition("//")[2] or url, _port_of(url))

    def count(self, pieces: Iterable[Piece]) -> None:
        """Find the conversations, their sizes and their links."""
        for _, _, flow, kind, data in pieces:
            each = flow.conversation
            is_full = len(self._sizes) >= _MOST_CONVERSATIONS and each not in self._sizes
            if kind in ("open", "close") or (is_full and not self.is_chosen(each)):
                continue
            self._sizes[each] += 0 if kind == "gap" else len(data.data if each.protocol == "can" else data)
            link = self.links.setdefault(each, each.protocol)
            if kind == "in" and link != "vxi11":
                flow.head = (flow.head + data[: vxi11.HEAD])[: vxi11.HEAD]
                # A connection that is older than the capture may begin in the middle of a call, so each later
                # piece is tested as well as the flow's first bytes.
                if each.protocol == "tcp" and any(map(vxi11.is_core_channel, (flow.head, data))):
                    self.links[each] = "vxi11"
                elif vxi11.is_side_channel(flow.head, each.protocol):
                    # The empty name marks a side channel, which is removed after the loop.
                    self.links[each] = ""
        self.links = {each: link for each, link in self.links.items() if link}

    def choose(self) -> Conversation:
        """Return the only conversation that fits `--port`, or raise an error that lists the choices."""
        chosen = [each for each in self.links if not self._port or self.is_chosen(each)]
        if len(chosen) == 1:
            return chosen[0]
        listed = sorted(chosen or self.links, key=lambda each: -self._sizes[each])
        ports = Counter(map(_port_of, self.links))
        rows = [
            f"--port {_port_of(each) if ports[_port_of(each)] == 1 else each}"
            f"  ({_TITLES.get(self.links[each], '')}{each}, {self._sizes[each]} bytes)"
            for each in listed[:_LISTED]
        ]
        if len(listed) > _LISTED:
            rows.append(f"and {len(listed) - _LISTED} smaller ones")
        if chosen:
            problem = f"it holds {len(chosen)} conversations"
        else:
            problem = f"no device in it has the port {quote(self._port)}"
        raise BenchError(
            f"{problem};"
            " choose one with --port (for a bench file, convert that one first):"
            + "".join(f"\n  {printable(row)}" for row in rows)
        )


def _port_of(conversation: Conversation | str) -> str:
    """The conversation's port. For a CAN bus, the name of the bus serves as the port."""
    return str(conversation).rpartition(":")[2]
