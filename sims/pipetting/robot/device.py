"""The simulated OT-2 as a device: the part of Opentrons' HTTP API that PyLabRobot's drivers use."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import ValidationError

from otdp_host.strict_json import JsonError, loads
from otdp_host.validation import summarise
from sims.files.outputs import Output
from sims.pipetting.hazards import Hazard, Refused
from sims.pipetting.report import PAGE, render
from sims.pipetting.robot.commands import COMMANDS, MOST_LOADED, Commands
from sims.pipetting.robot.gantry import Gantry, Pipette
from sims.pipetting.robot.http import HttpDevice, HttpError
from sims.pipetting.robot.messages import Action, Definition, Message
from sims.pipetting.robot.ot2 import PIPETTES, Layout, outline
from sims.pipetting.robot.outcome import outcome
from sims.pipetting.robot.run import Run, Status
from virtual_bus import Option, Value
from virtual_bus.errors import quote, unknown
from virtual_bus.model.spec import DeviceSpec

M = TypeVar("M", bound=Message)
Answer = tuple[int, dict[str, Any]]

_API_VERSION = "7.1.0"
"""The version that the robot reports. From 7.1.0 on, PyLabRobot drops tips in the area `fixedTrash`.

PyLabRobot compares versions as text, so it would take a later one such as 10.0.0 for an earlier one.
"""
_MOST_FINDINGS = 1000
_KEPT_RUNS = 20
_MOUNTABLE = (*PIPETTES, "none")
_MISNAMED = (
    "this client sends each dispense as aspirateInPlace, as PyLabRobot 0.2.1 does. It is taken as a dispense "
    "here, but update to 0.2.2 before you drive a real OT-2"
)


class Robot(HttpDevice):
    """An Opentrons OT-2, with the deck of a manifest."""

    default_link = "tcp://127.0.0.1:31950"
    faults: ClassVar = {
        "clog": "An aspiration or a dispense fails, and no liquid moves.",
        "missing_tip": "A pick-up fails, because the tip is gone from its rack.",
    }

    left: str
    right: str
    timed = Option(False)
    """Whether a command stays `running` for its estimated time. Otherwise it is done at once."""
    report = Option("")
    """The HTML file to write when a run stops, and when the bench closes."""

    _gantry: Gantry
    _findings: list[tuple[Hazard, float]]
    _run_numbers: Iterator[int]
    _restarted = False
    _has_told_of_misnaming = False

    def __init__(self, layout: Layout, report: Output | None = None) -> None:
        super().__init__()
        self.layout = layout
        self._report = report

    def take_over_from(self, predecessor: Self) -> None:
        """Keep liquid and tips across a power cycle. Run numbers continue, so that no ID is reused."""
        self._gantry, self._findings = predecessor._gantry, predecessor._findings
        self._run_numbers, self._restarted = predecessor._run_numbers, True

    def start(self) -> None:
        if not self._restarted:
            self._gantry = Gantry(self.layout, {"left": self.left, "right": self.right})
            self._findings, self._run_numbers = [], count(1)
        self._runs: dict[str, Run] = {}
        self._run: Run | None = None
        self._free_at = 0.0
        """When the last command ends, on the bench's clock. It stays 0 unless the robot is `timed`."""

    def stop(self) -> None:
        self._write_report()

    def _write_report(self) -> None:
        if self._report:
            self._report.write(render(outcome(self.layout.manifest, self._gantry, self._findings)))

    # The values that a test can read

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
        return [{**hazard.as_json(), "time_s": time} for hazard, time in self._findings]

    @Value.computed(list)
    def tips(self) -> list[str]:
        return list(self._gantry.ledger.racked)

    @Value.computed(dict)
    def pipettes(self) -> dict[str, dict[str, Any]]:
        return {mount: _describe(pipette) for mount, pipette in self._gantry.pipettes.items()}

    @Value.computed(float, unit="s")
    def duration_s(self) -> float:
        return round(self._gantry.busy_s, 3)

    # The routes

    def respond(self, method: str, path: str, body: bytes) -> Answer:
        routes = self._routes()
        for route, answer in routes.items():
            if found := re.fullmatch(route.replace("*", "([^/]+)"), f"{method} {path}"):
                return answer(body, *found.groups())
        raise HttpError(404, f"{quote(f'{method} {path}')} is not simulated; these are: {', '.join(routes)}")

    def _routes(self) -> dict[str, Callable[..., Answer]]:
        """Return the handler of each route. A handler is given the body, and the text for each `*`."""
        return {
            "GET /health": self._health,
            "GET /pipettes": self._mounted,
            "GET /modules": self._modules,
            "POST /robot/home": self._home,
            "POST /runs": self._create_run,
            "GET /runs": self._list_runs,
            "GET /runs/*": self._get_run,
            "DELETE /runs/*": self._delete_run,
            "POST /runs/*/actions": self._act,
            "POST /runs/*/cancel": self._cancel_run,
            "POST /runs/*/labware_definitions": self._define,
            "POST /runs/*/commands": self._enqueue,
            "GET /runs/*/commands/*": self._command,
        }

    def _health(self, _: bytes) -> Answer:
        return 200, {"name": "otdp-sim", "robot_model": "OT-2 Standard", "api_version": _API_VERSION}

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
        if self._run and self._run.is_active:
            raise HttpError(409, f"{self._run.id} is {self._run.status}; stop it first", "RunAlreadyActive")
        if self._run:
            self._run.status = Status.STOPPED
        commands = Commands(self.layout, self._gantry, self.fault, self._add_finding)
        run = self._run = Run(f"run-{next(self._run_numbers)}", commands)
        self._runs = dict([*self._runs.items(), (run.id, run)][-_KEPT_RUNS:])
        return 201, {"data": run.describe(current=True)}

    def _list_runs(self, _: bytes) -> Answer:
        runs = [run.describe(current=run is self._run) for run in self._runs.values()]
        return 200, {"data": runs, "meta": {"cursor": 0, "totalLength": len(runs)}}

    def _get_run(self, _: bytes, run_id: str) -> Answer:
        run = self._known_run(run_id)
        return 200, {"data": run.describe(current=run is self._run)}

    def _act(self, body: bytes, run_id: str) -> Answer:
        run = self._current_run(run_id)
        action = run.act(_typed(Action, _data(body)).action_type)
        if run.status is Status.STOPPED:
            self._write_report()
        return 201, {"data": action}

    def _delete_run(self, _: bytes, run_id: str) -> Answer:
        if (run := self._known_run(run_id)).is_active:
            raise HttpError(409, f"{run.id} is {run.status}; stop it first", "RunNotIdle")
        del self._runs[run_id]
        if run is self._run:
            self._run = None
            self._write_report()
        return 200, {}

    def _cancel_run(self, _: bytes, run_id: str) -> Answer:
        """Stop and delete a run. Opentrons has no such route, but PyLabRobot 0.2 tries it first."""
        run = self._current_run(run_id)
        run.status = Status.STOPPED
        self._delete_run(b"", run_id)
        return 200, {"data": run.describe(current=False)}

    def _define(self, body: bytes, run_id: str) -> Answer:
        definitions = self._current_run(run_id).commands.definitions
        definition = _typed(Definition, _data(body))
        if len(definitions) >= MOST_LOADED:
            raise HttpError(409, f"a run takes at most {MOST_LOADED} labware definitions")
        uri = f"{definition.namespace}/{definition.parameters.load_name}/{definition.version}"
        definitions[uri] = definition
        return 201, {"data": {"definitionUri": uri}}

    def _enqueue(self, body: bytes, run_id: str) -> Answer:
        run, data = self._current_run(run_id), _data(body)
        if (kind := str(data.get("commandType"))) not in COMMANDS:
            raise HttpError(422, str(unknown("commandType", kind[:100], COMMANDS)))
        shape, action = COMMANDS["dispenseInPlace" if self._is_misnamed_dispense(data) else kind]
        work = partial(self._execute, partial(action, run.commands, _typed(shape, data.get("params", {}))))
        return 201, {"data": run.command(run.enqueue(kind, data.get("intent"), work), self.now)}

    def _is_misnamed_dispense(self, data: dict[str, Any]) -> bool:
        """Whether an `aspirateInPlace` command is really a dispense. Warn the first time that one is.

        Only a dispense has the parameter `pushOut`.
        """
        match data:
            case {"commandType": "aspirateInPlace", "params": {"pushOut": _}}:
                if not self._has_told_of_misnaming:
                    self._has_told_of_misnaming = True
                    self.note(_MISNAMED)
                    logging.getLogger("otdp_sim").warning(_MISNAMED)
                return True
        return False

    def _execute(self, action: Callable[[], dict[str, Any] | None]) -> tuple[float, dict[str, Any]]:
        """Carry out a command. Return its end time, and its status with its result or error."""
        before = self._gantry.busy_s
        try:
            ending = {"status": "succeeded", "result": action() or {}}
        except Refused as refusal:
            self._add_finding(refusal.hazard)
            ending = {"status": "failed", "error": {"errorType": refusal.hazard.kind, "detail": str(refusal)}}
        if self.timed:
            self._free_at = max(self._free_at, self.now) + self._gantry.busy_s - before
        return self._free_at, ending

    def _command(self, _: bytes, run_id: str, command_id: str) -> Answer:
        return 200, {"data": self._known_run(run_id).command(command_id, self.now)}

    def _known_run(self, run_id: str) -> Run:
        if run_id not in self._runs:
            detail = f"{quote(run_id)} is not the current run, nor an earlier one; POST /runs starts one"
            raise HttpError(404, detail, "RunNotFound")
        return self._runs[run_id]

    def _current_run(self, run_id: str) -> Run:
        if (run := self._known_run(run_id)) is not self._run:
            raise HttpError(409, f"{quote(run_id)} is not the current run", "RunStopped")
        return run

    def _add_finding(self, hazard: Hazard) -> None:
        self.note(f"{hazard.severity} {hazard.kind}: {hazard.message}")
        # The first error is kept even past the limit, so that a flood of warnings cannot hide a failure.
        if len(self._findings) < _MOST_FINDINGS or (hazard.severity == "error" and self._has_only_warnings()):
            self._findings.append((hazard, self.now))

    def _has_only_warnings(self) -> bool:
        return all(hazard.severity == "warning" for hazard, _ in self._findings)


def spec_of(layout: Layout) -> DeviceSpec:
    """Return the spec of a robot with this layout. A `report` path is relative to the bench's folder."""

    def find_report(spec: DeviceSpec, options: dict[str, Any], folder: Path) -> DeviceSpec:
        if not (isinstance(path := options.get("report"), str) and path):
            return spec
        return spec.with_arguments(layout, Output((folder / path).absolute(), report=PAGE))

    left, right = (Option(pipette, choices=_MOUNTABLE) for pipette in layout.pipettes())
    spec = Robot.device_spec().with_arguments(layout).with_options(left=left, right=right)
    return replace(
        spec, configure=find_report, fixed_values={"duration_s": "only the robot's commands change it"}
    )


def _describe(pipette: Pipette) -> dict[str, Any]:
    # `tip` and `volume_uL` describe the first channel only.
    tip = pipette.tips.get(0)
    first = {"tip": tip.address if tip else None, "volume_uL": float(tip.liquid.volume) if tip else 0.0}
    others = {"tips": [each.address for each in pipette.tips.values()]} if pipette.channels > 1 else {}
    return {"name": pipette.name, **first, **others}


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
