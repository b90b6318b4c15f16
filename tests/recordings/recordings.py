"""Recordings written out by hand, as the manual describes the format."""

import json


def recording(path, *events, devices=None, **header):
    lines = [{"otdp_sim_recording": 1, **header, "devices": devices or {"psu": {}}}, *events]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def events_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()[1:]]


def exchanges(*pairs):
    """The events for pairs of a request and its reply. A reply may be None."""
    return [event for request, reply in pairs for event in [{"in": request}, *[{"out": reply}] * bool(reply)]]
