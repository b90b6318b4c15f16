"""The part of the OT-2's HTTP API that PyLabRobot's `OpentronsOT2Backend` uses."""

import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, ClassVar, Self, TypeVar

from pydantic import ValidationError

from otdp_host.strict_json import JsonError, loads
from otdp_host.validation import summarise
from sims.pipetting.ledger import Hazard, Refused
from sims.pipetting.robot.gantry import Gantry
from sims.pipetting.robot.http import HttpDevice, HttpError
from sims.pipetting.robot.messages import Definition, Message
from sims.pipetting.robot.ot2 import PIPETTES, Layout, outline
from sims.pipetting.robot.run import COMMANDS, MOST_LOADED, Run
from virtual_bus import Option, Value
from virtual_bus.errors import quote, unknown

M = TypeVar("M", bound=Message)
Answer = tuple[int, dict[str, Any]]

API_VERSION = "7.1.0"
"""The first version with a fixed trash. PyLabRobot compares versions as strings."""
MOST_FINDINGS = 1000
KEPT_COMMANDS = 1000
_MOUNTABLE = (*PIPETTES, "none")


class Robot(HttpDevice):
    """`model_for` gives it a layout, and pipettes to suit."""

    default_link = "tcp://127.0.0.1:31950"
    faults: ClassVar = {
        "clog": "An aspiration or a dispense fails, and no liquid moves.",
        "missing_tip": "A pick-up fails, because the tip is gone from its rack.",
    }

    layout: ClassVar[Layout]
    left: Option[str]
    right: Option[str]
    timed = Option(False)
    """A command is `running` for as long as it is estimated to take. If not, it is done at once."""

    _gantry: Gantry
    _findings: list[dict[str, Any]]
    _run_numbers: Iterator[int]
    _restarted = False

    def _inherit(self, predecessor: Self) -> None:
        """Keep liquid and tips across a power cycle. Run numbers continue, so that no ID is reused."""
        self._gantry, self._findings = predecessor._gantry, predecessor._findings
        self._run_numbers, self._restarted = predecessor._run_numbers, True

    def start(self) -> None:
        if not self._restarted:
            self._gantry = Gantry(self.layout, {"left": self.left, "right": self.right})
            self._findings, self._run_numbers = [], count(1)
        self._run: Run | None = None
        self._commands: dict[str, tuple[float, dict[str, Any]]] = {}
        """The run's latest commands, each with the time at which it ends."""
        self._free_at = 0.0
        self._command_numbers = count(1)

    # The back door

    @Value.computed(list)
    def deck(self) -> list[dict[str, Any]]:
        return [outline(slot, labware) for slot, labware in self.layout.slots.items()]

    @Value.computed(dict, unit="uL")
    def volumes_uL(self) -> dict[str, float]:
        return self._gantry.ledger.volumes()

    @Value.computed(dict, unit="uL")
    def contents_uL(self) -> dict[str, dict[str, float]]:
        return self._gantry.ledger.contents()

    @Value.computed(list)
    def findings(self) -> list[dict[str, Any]]:
        return list(self._findings)

    @Value.computed(list)
    def tips(self) -> list[str]:
        return list(self._gantry.ledger.racked)

    @Value.computed(dict)
    def pipettes(self) -> dict[str, dict[str, Any]]:
        return {
            mount: {
                "name": pipette.name,
                "tip": pipette.tip.address if pipette.tip else None,
                "volume_uL": float(pipette.tip.liquid.volume) if pipette.tip else 0.0,
            }
            for mount, pipette in self._gantry.pipettes.items()
        }

    @Value.computed(float, unit="s")
    def duration_s(self) -> float:
        return round(self._gantry.busy_s, 3)

    # The routes

    def respond(self, method: str, path: str, body: bytes) -> Answer:
        for route, answer in _ROUTES.items():
            if found := re.fullmatch(route.replace("*", "([^/]+)"), f"{method} {path}"):
                return answer(self, body, *found.groups())
        raise HttpError(404, f"{quote(f'{method} {path}')} is not simulated; these are: {', '.join(_ROUTES)}")

    def _health(self, _: bytes) -> Answer:
        return 200, {"name": "otdp-sim", "robot_model": "OT-2 Standard", "api_version": API_VERSION}

    def _mounted(self, _: bytes) -> Answer:
        names = {mount: pipette.name for mount, pipette in self._gantry.pipettes.items()}
        return 200, {mount: {"name": names.get(mount)} for mount in ("left", "right")}

    def _modules(self, _: bytes) -> Answer:
        return 200, {"data": []}

    def _home(self, _: bytes) -> Answer:
        self._gantry.home()
        return 200, {"message": "Homing robot."}

    def _create_run(self, _: bytes) -> Answer:
        """Replace the current run. Liquid and tips stay where they are."""
        self._run = Run(f"run-{next(self._run_numbers)}", self.layout, self._gantry, self.fault, self._found)
        self._commands.clear()
        return 201, {"data": {"id": self._run.id, "status": "idle", "current": True}}

    def _cancel_run(self, _: bytes, run_id: str) -> Answer:
        self._current(run_id)
        self._run = None
        return 200, {"data": {"id": run_id, "status": "stopped", "current": False}}

    def _define(self, body: bytes, run_id: str) -> Answer:
        run, definition = self._current(run_id), _typed(Definition, _data(body))
        if len(run.definitions) >= MOST_LOADED:
            raise HttpError(409, f"a run takes at most {MOST_LOADED} labware definitions")
        uri = f"{definition.namespace}/{definition.parameters.load_name}/{definition.version}"
        run.definitions[uri] = definition
        return 201, {"data": {"definitionUri": uri}}

    def _enqueue(self, body: bytes, run_id: str) -> Answer:
        run, data = self._current(run_id), _data(body)
        if (kind := str(data.get("commandType"))) not in COMMANDS:
            raise HttpError(422, str(unknown("commandType", kind[:100], COMMANDS)))
        shape, action = COMMANDS[kind]
        params, before = _typed(shape, data.get("params")), self._gantry.busy_s
        outcome: dict[str, Any]
        try:
            outcome = {"status": "succeeded", "result": action(run, params) or {}}
        except Refused as refusal:
            self._found(refusal.hazard)
            outcome = {
                "status": "failed",
                "error": {"errorType": refusal.hazard.kind, "detail": str(refusal)},
            }
        if self.timed:
            self._free_at = max(self._free_at, self.now) + self._gantry.busy_s - before
        command_id = f"command-{next(self._command_numbers)}"
        self._commands[command_id] = self._free_at, {"id": command_id, "commandType": kind, **outcome}
        if len(self._commands) > KEPT_COMMANDS:
            del self._commands[next(iter(self._commands))]
        return 201, self._command(b"", run_id, command_id)[1]

    def _command(self, _: bytes, run_id: str, command_id: str) -> Answer:
        self._current(run_id)
        if command_id not in self._commands:
            raise HttpError(404, f"there is no command {quote(command_id)} among the last {KEPT_COMMANDS}")
        ends, command = self._commands[command_id]
        if self.now < ends:
            command = {"id": command_id, "commandType": command["commandType"], "status": "running"}
        return 200, {"data": command}

    def _current(self, run_id: str) -> Run:
        if not self._run or self._run.id != run_id:
            raise HttpError(404, f"{quote(run_id)} is not the current run; POST /runs starts one")
        return self._run

    def _found(self, hazard: Hazard) -> None:
        self.note(f"{hazard.severity} {hazard.kind}: {hazard.message}")
        if len(self._findings) < MOST_FINDINGS:
            self._findings.append({**hazard._asdict(), "time_s": self.now})


_ROUTES: dict[str, Callable[..., Answer]] = {
    "GET /health": Robot._health,
    "GET /pipettes": Robot._mounted,
    "GET /modules": Robot._modules,
    "POST /robot/home": Robot._home,
    "POST /runs": Robot._create_run,
    "POST /runs/*/cancel": Robot._cancel_run,
    "POST /runs/*/labware_definitions": Robot._define,
    "POST /runs/*/commands": Robot._enqueue,
    "GET /runs/*/commands/*": Robot._command,
}


def model_for(deck: Layout) -> type[Robot]:
    class Ot2(Robot):
        default_name = "robot"
        layout = deck
        left = Option(deck.pipettes()[0], choices=_MOUNTABLE)
        right = Option(deck.pipettes()[1], choices=_MOUNTABLE)

    return Ot2


def _data(body: bytes) -> dict[str, Any]:
    try:
        document = loads(body.decode(errors="replace"))
    except JsonError as error:
        raise HttpError(422, str(error)) from None
    match document:
        case {"data": dict(data)}:
            return data
    raise HttpError(422, 'the body should be {"data": {...}}')


def _typed(shape: type[M], found: object) -> M:
    try:
        return shape.model_validate(found)
    except ValidationError as error:
        raise HttpError(422, summarise(error)) from None
