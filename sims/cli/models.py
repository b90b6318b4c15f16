"""`otdp-sim models`: which models there are, and what one of them has."""

import ast
import inspect
import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from itertools import pairwise
from typing import Any

import click

from sims.cli.terminal import refusing
from sims.devices import MODELS
from sims.sources import find_loader
from sims.sources.code import ENTRY_POINTS
from virtual_bus.errors import quote
from virtual_bus.faults.catalogue import kinds_for
from virtual_bus.formatting import printable
from virtual_bus.model.spec import DeviceSpec
from virtual_bus.model.values import Value

Row = Sequence[str]

_WIDEST_ALIGNED_CELL = 40
"""A longer cell, such as a list of choices, does not widen its column for the other rows."""


@click.command()
@click.argument("model", required=False)
def models(model: str | None) -> None:
    """List the models, or show one's values, options, faults and commands.

    MODEL is anything that a device can come from: a name, module:Class, or a file such as a DBC.
    """
    with refusing():
        if model is None:
            lines = list(_table(_known_models()))
        else:
            lines = [line for spec in find_loader(model).specs() for line in _describe(spec)]
    click.echo(printable("\n".join(lines).rstrip()))


def _known_models() -> list[Row]:
    """A row for each model. An installed model is not imported, so its row shows only module:Class."""
    installed = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINTS)}
    built_in = {name: _summary(find_loader(name).specs()[0]) for name in MODELS if name not in installed}
    return list((built_in | installed).items())


def _describe(spec: DeviceSpec) -> Iterator[str]:
    explanations = _attribute_docstrings(spec.model)
    options = [_value_row(option, explanations) for option in spec.options.values()]
    options += [(name, "", "", explanation) for name, explanation in spec.further_options.items()]
    wire_faults = ", ".join(kind for kind in kinds_for(spec) if kind not in spec.faults)
    sections: dict[str, Sequence[Row]] = {
        "Products, as in MODEL:PRODUCT": list(getattr(spec.model, "products", {}).items()),
        "Values": [_value_row(value, explanations) for value in spec.values.values()],
        "Options": options,
        "Faults": list(spec.faults.items()),
        "Faults of the wire": [[wire_faults]] if wire_faults else [],
        "Commands": [[command] for command in spec.factory().list_commands()],
    }
    yield f"{spec.name}: {_summary(spec)}"
    yield f"Its usual link is {spec.link}" if spec.has_link else "It has no link"
    for heading, rows in sections.items():
        if rows:
            yield f"\n{heading}"
            yield from (f"  {line}" for line in _table(rows))
    yield ""


def _summary(spec: DeviceSpec) -> str:
    """The first line of the model's own docstring, or else its name. A base class's docstring is not used."""
    return (spec.model.__doc__ or spec.model.__name__).strip().partition("\n")[0]


def _value_row(value: Value[Any], explanations: dict[str, str]) -> Row:
    start = "computed" if value.compute else quote(value.default)
    explanation = explanations.get(getattr(value, "attribute", ""), "")
    return value.name, f"{start} {value.unit or ''}".rstrip(), _range(value), explanation


def _range(value: Value[Any]) -> str:
    if value.choices:
        return ", ".join(map(str, value.choices))
    has_minimum, has_maximum = value.minimum > -math.inf, value.maximum < math.inf
    if has_minimum and has_maximum:
        return f"{value.minimum:.12g} to {value.maximum:.12g}"
    if has_minimum:
        return f"at least {value.minimum:.12g}"
    return f"at most {value.maximum:.12g}" if has_maximum else ""


def _attribute_docstrings(model: type) -> dict[str, str]:
    """The first line of each attribute's docstring. Python keeps such docstrings only in the source."""
    found = {}
    for base in reversed(model.__mro__):
        with suppress(OSError, TypeError, SyntaxError):  # There may be no source.
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for pair in pairwise(getattr(definition, "body", ())):
                match pair:
                    case ast.Assign([ast.Name(name)]), ast.Expr(ast.Constant(str(text))):
                        found[name] = text.strip().partition("\n")[0]
    return found


def _table(rows: Sequence[Row]) -> Iterator[str]:
    widths = [_width(column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(cells).rstrip().replace("\n", "\\n")


def _width(column: Sequence[str]) -> int:
    return max((len(cell) for cell in column if len(cell) <= _WIDEST_ALIGNED_CELL), default=0)
