"""Makes a node's spec from its data sheet and its node ID."""

import logging
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sims.sources.base import device_name
from sims.sources.eds.aborts import Abort
from sims.sources.eds.device import CanopenNode
from sims.sources.eds.dictionary import ObjectValue
from sims.sources.eds.faults import Emergency, SdoAbort
from sims.sources.eds.profile import address
from sims.sources.eds.sheet import Sheet
from virtual_bus import Option
from virtual_bus.errors import place
from virtual_bus.model.bitrates import Bitrates
from virtual_bus.model.spec import DeviceSpec

logger = logging.getLogger("otdp_sim")


def spec_of(sheet: Sheet) -> DeviceSpec:
    node_id = sheet.node_id or 1
    spec = CanopenNode.device_spec().with_options(
        node_id=Option(node_id, minimum=1, maximum=127), bitrate=Bitrates(sheet.bitrates)
    )
    spec = replace(
        _with_objects(spec, sheet, node_id),
        name=device_name(sheet.path.stem, "node"),
        fault_classes={"sdo_abort": SdoAbort, "emergency": Emergency},
        fixed_values={"nmt_state": "only NMT commands change it"},
        configure=partial(_with_node_id, sheet),
    )
    _warn_of_broken_mappings(spec.factory())
    return spec


def _with_node_id(sheet: Sheet, spec: DeviceSpec, options: dict[str, Any], folder: Path) -> DeviceSpec:
    if "node_id" not in options:
        return spec
    with place("node_id"):
        node_id = spec.options["node_id"].check(options["node_id"])
    if sheet.node_id not in (None, node_id):
        problem = "%s is for node %d, so only the COB-IDs that it writes with $NODEID move to node %d"
        logger.warning(problem, sheet.path, sheet.node_id, node_id)
    return _with_objects(spec, sheet, node_id)


def _with_objects(spec: DeviceSpec, sheet: Sheet, node_id: int) -> DeviceSpec:
    """Add a value to the spec for each entry of the data sheet.

    The value has the entry's name. If that name is not unique, the entry's index and sub-index are appended.
    """
    uses = Counter([*CanopenNode.device_spec().values, *(entry.name for entry in sheet.entries)])
    values = []
    for entry in sheet.entries:
        name = entry.name if uses[entry.name] == 1 else f"{entry.name} {address(entry.index, entry.subindex)}"
        values.append(ObjectValue(entry, name, node_id))
    return spec.with_arguments(sheet, values).with_values(values)


def _warn_of_broken_mappings(node: CanopenNode) -> None:
    for pdo in node.pdos:
        try:
            pdo.mapped_fields()
        except Abort as abort:
            logger.warning(
                "%s: %s is off, because of its mapping: %s", node.objects.sheet.path, pdo.name, abort
            )
