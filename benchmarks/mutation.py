"""Measures how many mutants of the twelve class adapters `conform` kills. It needs cosmic-ray, and `fork`.

    python -m benchmarks.mutation --seed 2 --mutants 200

Each mutant applies one of cosmic-ray's operators at a random place in `otdp_classes`. A mutant "changes a
result" if a job of `mutation_jobs` ends differently with it. `conform` is then run, without a sweep, on the
first adapter whose job ended differently. It kills the mutant if one of its cases fails.
"""

import ast
import difflib
import importlib
import multiprocessing
import random
import resource
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

import otdp_classes
from benchmarks.mutation_jobs import JOBS, results
from otdp_host import admit
from sims.otdp.conformance.baseline import Baseline
from sims.otdp.conformance.cases import CASES
from sims.otdp.conformance.runner import run_case
from sims.otdp.conformance.subject import Subject
from sims.otdp.descriptors import descriptor_path
from virtual_bus.errors import BenchError

FOLDER = Path(otdp_classes.__file__).parent
DESCRIPTORS = {model: admit(descriptor_path(model)) for model in JOBS}
MOST_CPU_S = 15
Mutation = tuple[Path, Any, int]
"""A file, an operator, and which of the operator's occurrences in that file to change."""


def places() -> list[list[Mutation]]:
    """The possible mutations, grouped by place so that `+`, with its eleven replacements, counts once."""
    operators = [plugins.get_operator(name) for name in sorted(plugins.operator_names())]
    operators = [each() for each in operators if not each.arguments()]
    found: dict[object, list[Mutation]] = {}
    for file in sorted(FOLDER.glob("*.py")):
        nodes = list(ast_nodes(get_ast(file.read_text())))
        for operator in operators:
            spans = [span for node in nodes for span in operator.mutation_positions(node)]
            for occurrence, span in enumerate(spans):
                found.setdefault((file, span), []).append((file, operator, occurrence))
    return list(found.values())


def outcome(model: str) -> list[str]:
    """Run a model's job twice: once with no fault, and once with every reply lost from the second call on."""
    return [results(model, DESCRIPTORS[model], lost) for lost in (None, 1)]


def forget_adapters() -> None:
    for name in [name for name in sys.modules if name.startswith("otdp_classes")]:
        del sys.modules[name]


def load(model: str) -> set[str]:
    """Import a model's adapter afresh, and return the files of the package that it uses."""
    forget_adapters()
    importlib.import_module(f"otdp_classes.{model.replace('-', '_')}")
    return {str(each.__file__) for name, each in sys.modules.items() if name.startswith("otdp_classes")}


def first_changed(expected: dict[str, list[str]]) -> tuple[str, bool] | None:
    """The first model whose job ends differently, and whether as many of its calls succeeded as before."""
    for model, usual in expected.items():
        try:
            load(model)
            if (found := outcome(model)) != usual:
                return model, found[0].count('"status": "ok"') == usual[0].count('"status": "ok"')
        except Exception:
            return model, False
    return None


def killer(model: str) -> str | None:
    """The name of the first case of `conform` that the model's adapter fails, or None if it passes all."""
    forget_adapters()
    try:
        baseline = Baseline(Subject.load(model))
    except BenchError:
        return "loading"
    order = sorted(CASES, key=lambda name: not name.startswith(("package", "class")))
    return next((name for name in order if run_case(name, CASES[name], baseline).failures), None)


def under_mutation(file: Path, source: str, work: Callable[[], Any], if_endless: Any) -> Any:
    """Do some work in a child process, in which `file` has this source."""

    def child() -> None:
        def get_code(loader: SourceFileLoader, name: str) -> Any:
            return compile(source, file, "exec") if loader.path == str(file) else usual(loader, name)

        usual = SourceFileLoader.get_code
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_S, MOST_CPU_S))
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        with patch.object(SourceFileLoader, "get_code", get_code):
            sender.send(work())

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child)
    process.start()
    sender.close()
    answer = if_endless
    with suppress(EOFError):
        answer = receiver.recv()
    process.join()
    return answer


@click.command()
@click.option("--seed", default=2)
@click.option("--mutants", default=200)
def main(seed: int, mutants: int) -> None:
    warnings.simplefilter("ignore", SyntaxWarning)  # Such as for `is` with a literal.
    rng = random.Random(seed)
    files = {model: load(model) for model in JOBS}
    expected = {model: outcome(model) for model in JOBS}
    assert expected == {model: outcome(model) for model in JOBS}, "the jobs do not repeat"
    assert not any(map(killer, JOBS)), "conform fails an adapter that has no mutation"
    counts: Counter[str] = Counter()
    for place in rng.sample(places(), mutants):
        file, operator, occurrence = rng.choice(place)
        original = file.read_text()
        source = mutate_code(original, operator, occurrence)
        try:
            ast.parse(source)
        except SyntaxError:
            counts["not Python"] += 1
            continue
        users = [model for model in JOBS if str(file) in files[model]]
        rng.shuffle(users)
        theirs = {model: expected[model] for model in users}
        changed = under_mutation(file, source, lambda: first_changed(theirs), (users[0], False))  # noqa: B023
        if not changed:
            counts["changed no result"] += 1
            continue
        model, is_quiet = changed
        # A run of `conform` that crashes or never ends kills nothing.
        case = under_mutation(file, source, lambda: killer(model), None)  # noqa: B023
        counts[f"{'wrong answer' if is_quiet else 'failed request'}, {'killed' if case else 'survived'}"] += 1
        counts[f"killed first by {case}"] += bool(case)
        if not case:
            lines = difflib.unified_diff(original.splitlines(), source.splitlines(), n=0, lineterm="")
            click.echo("\n".join([f"survived in {model}: {file.name}", *list(lines)[3:]]))
    for name, count in sorted((+counts).items()):
        click.echo(f"{count:4}  {name}")


if __name__ == "__main__":
    main()
