"""HTTP/1.1 (RFC 9112), as a robot or an instrument with a web API speaks it.

A request's `Host` header holds the address of the device, which is another one in a replay.
"""

import re

from sims.protocols.messages.base import Id, Protocol

_OPENINGS = (b"GET ", b"HEAD ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"OPTIONS ", b"HTTP/1.")
_LONGEST_OPENING = max(map(len, _OPENINGS))
_REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r\n")
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (?P<code>[0-9]{3})")
_END_OF_HEAD = b"\r\n\r\n"
_LONGEST_HEAD = 1 << 16
_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*([0-9]{1,12})[ \t]*\r\n", re.IGNORECASE)
_HOST = re.compile(rb"(\r\nhost:)[^\r\n]*", re.IGNORECASE)
_NOT_ONE_EXCHANGE = re.compile(rb"\r\n(transfer-encoding|expect|upgrade):", re.IGNORECASE)
"""A request with one of these headers is not one message of known length, with one reply."""


class Http(Protocol):
    only_answers = True

    def size(self, data: bytes, start: int = 0) -> int:
        opening, rest = data[start : start + _LONGEST_OPENING], len(data) - start
        if not any(opening.startswith(each) or each.startswith(opening) for each in _OPENINGS):
            return 0
        is_request = not opening.startswith(b"HTTP/")
        has_a_line = data.find(b"\n", start, start + _LONGEST_HEAD) >= 0
        if is_request and has_a_line and not _REQUEST_LINE.match(data, start):
            return 0
        end = data.find(_END_OF_HEAD, start, start + _LONGEST_HEAD)
        if end < 0:
            return rest + 1 if rest < _LONGEST_HEAD else 0
        head = data[start : end + len(_END_OF_HEAD)]
        if is_request and _NOT_ONE_EXCHANGE.search(head):
            return 0
        if length := _LENGTH.search(head):
            return len(head) + int(length[1])
        # A reply that states no length takes whatever has come with it.
        return len(head) if is_request else rest

    def ids(self, message: bytes) -> list[Id]:
        return []

    def describe(self, message: bytes, *, is_request: bool) -> str | None:
        if not self.is_whole(message):
            return None
        head, _, body = message.partition(_END_OF_HEAD)
        words = head.partition(b"\r\n")[0].split() + body.split()
        return b" ".join(words).decode(errors="replace")

    def normalised(self, message: bytes) -> bytes:
        head, end, body = super().normalised(message).partition(_END_OF_HEAD)
        return _HOST.sub(rb"\1", head) + end + body

    def is_proof(self, request: bytes, reply: bytes) -> bool:
        return bool(_REQUEST_LINE.match(request) and _STATUS_LINE.match(reply))

    def is_disproof(self, message: bytes, *, is_request: bool) -> bool:
        """A reply must show where it ends, which a stream does not, nor a reply to HEAD or a 304."""
        if is_request:
            return message.startswith(b"HEAD ") or not self.size(message)
        head, is_whole_head, _ = message.partition(_END_OF_HEAD)
        if not (is_whole_head and (status := _STATUS_LINE.match(head))):
            return False
        return status["code"] == b"304" or not (status["code"] == b"204" or _LENGTH.search(head + b"\r\n"))
