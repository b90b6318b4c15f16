"""Lists the public surface, one fact a line. `python -m tests.release.surface` prints it.

Of a public class it lists every member without an underscore. `surface.txt` keeps only those facts that a
released manual describes. It may only grow.
"""

import importlib
import inspect

import click
from aiohttp import web

from sims import Bench
from sims.cli import main
from sims.control.access import Access
from sims.control.api import application

PACKAGES = ("otdp_host", "reference_capture", "sims", "virtual_bus")


def of_signature(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name} requires ({', '.join(required)})"
    for position, parameter in enumerate(parameters):
        if "POSITIONAL" in parameter.kind.name:
            yield f"{name} takes {parameter.name} at {position}"
        if "KEYWORD" in parameter.kind.name:
            plain = type(parameter.default) in (bool, int, float, str, bytes)
            yield f"{name} takes {parameter.name}={repr(parameter.default) if plain else ''}"


def of_object(name, thing):
    yield name
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from of_signature(name, thing)
    if not inspect.isclass(thing):
        return
    if issubclass(thing, Exception):
        yield from (f"{name} is a {base.__name__}" for base in thing.__mro__ if base.__module__ == "builtins")
    if inspect.isfunction(thing.__init__) or issubclass(thing, tuple):
        yield from of_signature(name, thing)
    annotated = {member for base in thing.__mro__ for member in vars(base).get("__annotations__", ())}
    for member in {*dir(thing), *annotated}:
        if not member.startswith("_"):
            found = getattr(thing, member, None)
            yield from of_object(f"{name}.{member}", None if inspect.isclass(found) else found)


def of_commands():
    context = click.Context(main)
    for name in main.list_commands(context):
        yield f"otdp-sim {name}"
        for parameter in main.get_command(context, name).params:
            if isinstance(parameter, click.Option):
                for flag in (*parameter.opts, *parameter.secondary_opts):
                    yield f"otdp-sim {name} {flag}{'' if parameter.is_flag else ' VALUE'}"


def of_bench():
    with Bench(clock="virtual") as bench:
        app: web.Application = application(bench, Access(None), None)
        yield from (f"{route.method} {route.resource.canonical}" for route in app.router.routes())
        for name, status in bench.status()["devices"].items():
            yield from (f"value {name}.{value}" for value in status["values"])
            for kind, facts in bench[name].fault_kinds.items():
                yield f"fault {name} {kind}"
                yield from (f"fault key {kind} {key}" for key in facts["keys"])


def surface():
    facts = {*of_commands(), *of_bench()}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            facts.update(of_object(f"{package.__name__}.{name}", getattr(package, name)))
    return sorted(facts)


if __name__ == "__main__":
    print(*surface(), sep="\n")
