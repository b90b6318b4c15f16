"""`GET events` pushes the bench's changes as server-sent events. The first event holds the whole status."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from aiohttp import web

from sims.bench import Bench
from sims.bench.verdict import so_far
from sims.control.rows import Rows
from virtual_bus.errors import BenchError

_INTERVAL_S = 0.1
_RESTS_A_LOOK = 4
"""Collecting a large bench's changes holds up its clients, so a pause this many times as long follows."""
_LONGEST_INTERVAL_S = 1
_HEARTBEAT_S = 1
"""After this long with no change, an empty event is sent to show that the bench is still there."""


def whole_status(bench: Bench, identity: str) -> dict[str, Any]:
    """The bench's status, with the verdict so far."""
    engine = bench.engine
    findings = engine.call(lambda: so_far(engine.runners.values(), engine.config.allowed, engine.failures))
    return bench.status() | {"id": identity, "verdict": [finding._asdict() for finding in findings]}


def _changed(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in new.items() if key not in old or old[key] != each}


def _difference(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The fields that have changed: of the status, of each device, and of each device's values."""
    if not old:
        return new
    changes = _changed(old, new)
    if "devices" in changes:
        changes["devices"] = devices = _changed(old["devices"], new["devices"])
        for name, device in devices.items():
            before = old["devices"][name]
            devices[name] = _changed(before, device) | {
                "values": _changed(before["values"], device["values"])
            }
    return changes


async def push(request: web.Request, bench: Bench, identity: str, rows: Rows) -> web.StreamResponse:
    """Stream events until the client leaves or the bench closes.

    `identity` is the random ID by which an open page notices that the bench has been restarted.
    """
    status: dict[str, Any] = {}

    def look() -> dict[str, Any]:
        nonlocal status
        old, status = status, whole_status(bench, identity)
        event = {"status": _difference(old, status), "traffic": rows.changes()}
        return {key: part for key, part in event.items() if part}

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with suppress(ConnectionError, BenchError):
        await response.prepare(request)
        last_sent = time.monotonic()
        while not bench.engine.closed:
            began, is_first = time.monotonic(), not status
            event = await asyncio.to_thread(look)
            # The first `look` searches the whole log, so its duration says nothing about the next one's.
            rest = _INTERVAL_S if is_first else max(_INTERVAL_S, _RESTS_A_LOOK * (time.monotonic() - began))
            if event or time.monotonic() + rest - last_sent >= _HEARTBEAT_S:
                last_sent = time.monotonic()
                await response.write(f"data: {json.dumps(event)}\n\n".encode())
            await asyncio.sleep(min(rest, _LONGEST_INTERVAL_S))
    return response
