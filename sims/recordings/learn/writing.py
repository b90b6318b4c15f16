"""Writes a pyvisa-sim file from recordings. It describes each recorded device that uses a text protocol."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from sims.recordings.learn.learning import Exchange, Learnt, learn
from sims.recordings.replay.lookup import Lookup
from sims.recordings.replay.script import UNMATCHED, script
from virtual_bus.core.traffic import Entry
from virtual_bus.model.events import BusEvent
from virtual_bus.names import visa_spelling
from virtual_bus.recording import Recording
from virtual_bus.recording.writing import as_text
from virtual_bus.visa_names import parse_name

_SERIALS = 1 << 40
"""An exchange is numbered `index * _SERIALS + serial`, so one number tells its recording and its event."""
_FIRST_PORT = 5025
"""The usual port for SCPI on a raw socket. The port in a made-up resource name counts up from it."""
_NEVER_WRAP = 1 << 20
"""A line width so large that PyYAML folds no line."""
_RESOURCES = {
    "tcp": "TCPIP::127.0.0.1::{port}::SOCKET",
    "pty": "ASRL{number}::INSTR",
    "rfc2217": "ASRL{number}::INSTR",
}


@dataclass
class Lesson:
    """What can be learnt from some recordings."""

    recordings: Sequence[Recording]
    devices: dict[str, Learnt] = field(default_factory=dict)
    unexplained: list[str] = field(default_factory=list)

    def as_yaml(self) -> str:
        """Return the text of the pyvisa-sim file, and fill in `devices` and `unexplained`."""
        heard: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
        for index, recording in enumerate(self.recordings):
            for name in recording.header.devices:
                heard[name] += self._conversation(index, name)
        definitions, resources = {}, {}
        for number, name in enumerate(filter(heard.get, heard), 1):
            recorded = next(
                each.header.devices[name] for each in self.recordings if name in each.header.devices
            )
            usual = _RESOURCES.get(recorded.link, "GPIB0::{number}::INSTR")
            if spellings := list(filter(None, map(visa_spelling, recorded.known_as))):
                resource = spellings[0]
            else:
                resource = usual.format(number=number, port=_FIRST_PORT + number - 1)
            resources[resource] = {"device": name}
            visa = parse_name(resource)
            definitions[name] = self._definition(name, heard[name], f"{visa.interface} {visa.resource_class}")
        document = {"spec": "1.1", "devices": definitions, "resources": resources}
        return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=_NEVER_WRAP)

    def _note(self, serial: int, problem: str) -> None:
        index, own_serial = divmod(serial, _SERIALS)
        self.unexplained.append(f"{self.recordings[index].place(own_serial)}: {problem}")

    def _conversation(self, index: int, name: str) -> Iterator[tuple[int, str, str]]:
        """For each text request to the device `name`, yield its exchange number, text and whole reply."""
        recording = self.recordings[index]
        if recording.header.devices[name].link == "can":
            self.unexplained.append(
                f"{recording.path}: {name} is a CAN device, which pyvisa-sim cannot describe"
            )
            return
        skipped = defaultdict[str, list[int]](list)

        def messages() -> Iterator[Entry]:
            for event in recording.events():
                if not isinstance(event.data, BusEvent) or event.data in UNMATCHED:
                    yield event
                elif event.device == name:
                    skipped["is a bus event"].append(event.serial)

        lookup = Lookup(script(recording._replace(events=messages), name))
        skipped["was sent unasked"] += [
            step.event.serial for step in lookup.greeting if step.event.kind == "out"
        ]
        for request, *output in lookup.exchanges:
            sent = [step for step in output if type(step.event.data) is bytes]
            skipped["was sent unasked"] += [step.event.serial for step in sent if not step.is_reply]
            serial, data = request.event.serial, request.event.data
            asked = as_text(data)
            reply = as_text(b"".join(step.event.data for step in sent if step.is_reply))
            if asked is None or reply is None:
                skipped["is not text"].append(serial)
            else:
                yield index * _SERIALS + serial, asked, reply
        for problem, serials in skipped.items():
            if serials:
                more = f", with {len(serials) - 1} more" if len(serials) > 1 else ""
                self._note(index * _SERIALS + serials[0], f"this {problem}, so it is left out{more}")

    def _definition(self, name: str, heard: list[tuple[int, str, str]], kind: str) -> dict[str, Any]:
        asking = _terminator([request for _, request, _ in heard])
        answering = _terminator([reply for _, _, reply in heard if reply])
        # With a delimiter, pyvisa-sim splits each request and answers the parts separately. A recorded reply
        # belongs to the whole line, so ";" is the delimiter only if no request that contains it had a reply.
        delimiter = "" if any(";" in request and reply for _, request, reply in heard) else ";"
        exchanges = []
        for serial, request, reply in heard:
            if not request.endswith(asking) or (reply and not reply.endswith(answering)):
                self._note(serial, f"{request!r} or its reply has an unusual terminator, so it is left out")
                continue
            line = request.removesuffix(asking)
            answer = reply.removesuffix(answering) if reply else None
            exchanges += [
                Exchange(serial, part, answer) for part in (line.split(";") if delimiter else [line])
            ]
        learnt = self.devices[name] = learn(exchanges)
        for serial, problem in sorted(learnt.unexplained):
            self._note(serial, problem)
        # pyvisa-sim needs a terminator for requests, even on a bus that marks their ends by itself.
        if not asking and kind.startswith(("GPIB", "USB", "TCPIP INSTR")):
            asking = "\n"
        eom = {"q": asking, "r": answering}
        definition = {"eom": {kind: eom}, "error": "ERROR", "delimiter": delimiter}
        return definition | {"dialogues": learnt.dialogues, "properties": learnt.properties}


def _terminator(messages: Sequence[str]) -> str:
    """Return LF if any message ends in an LF with no CR before it, and otherwise the commonest line end."""
    endings = Counter(
        next(end for end in ("\r\n", "\n", "\r", "") if text.endswith(end)) for text in messages
    )
    return "\n" if not endings or endings["\n"] else endings.most_common(1)[0][0]


class _Dumper(yaml.SafeDumper):
    """Text that is not a plain word goes in double quotes, where a line end can be spelt out."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data.isidentifier() else '"')

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        """Write a mapping of plain values, such as a request with its reply, on one line."""
        node = super().represent_mapping(tag, mapping, flow_style)
        node.flow_style = not any(isinstance(value, dict | list) for value in mapping.values())
        return node

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)
