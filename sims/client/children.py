"""Makes each child Python run the hook that joins it to the bench, even if it ignores or lacks PYTHONPATH."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from sims.client.directory import is_on_a_bench_thread
from sims.client.patching import replace, set_variables, when_imported

VARIABLE = "OTDP_SIM_NAMES"
"""This environment variable lists, as PATH does, a file for each bench that a program is redirected to."""
_HOOK = Path(__file__).with_name("hook")
"""The folder whose `sitecustomize` calls `startup.start`."""

_PYTHON = re.compile(r"(python|pypy)[\d.]*[dtw]?(\.exe)?", re.I)
_OPTIONS = re.compile(r"-(?P<flags>[^cmWX-]*)(?:(?P<letter>[cmWX])(?P<value>.*))?", re.S)
"""One word of Python's options: some flags, and then perhaps an option that takes a value."""
_RUNNERS = ("env", "timeout", "nice", "nohup", "stdbuf", "time", "taskset", "uv", "poetry", "xvfb-run")
"""Programs whose arguments end in a command to run."""
_ENV_OPTIONS_WITH_A_VALUE = ("-u", "--unset", "-C", "--chdir")
_LONGEST_SHEBANG = 256


def with_hook(variables: Mapping[str, str]) -> dict[str, str]:
    """The variable that makes each Python run the hook, for a program whose environment is `variables`."""
    given = variables.get("PYTHONPATH")
    others = [entry for entry in given.split(os.pathsep) if entry != str(_HOOK)] if given else []
    return {"PYTHONPATH": os.pathsep.join([str(_HOOK), *others])}


def hooked(command: Sequence[str], names: str) -> list[str]:
    """Return a command that does the same, and runs the hook even under `env -i` or Python's -I, -E or -S.

    `names` is the value of `VARIABLE`.
    """
    program, *arguments = command
    if _PYTHON.fullmatch(os.path.basename(program)):
        return [program, *_through_the_launcher(arguments)]
    if os.path.basename(program) == "env":
        arguments = _with_our_variables(arguments, names)
    if os.path.basename(program) in _RUNNERS:
        for index, word in enumerate(arguments):
            is_env_emptied = os.path.basename(word) == "env" and _empties(arguments[index + 1 : index + 2])
            if is_env_emptied or _PYTHON.fullmatch(os.path.basename(word)):
                return [program, *arguments[:index], *hooked(arguments[index:], names)]
            if word.startswith("PYTHONPATH="):
                path = with_hook({"PYTHONPATH": word.partition("=")[2]})["PYTHONPATH"]
                arguments[index] = f"PYTHONPATH={path}"
        return [program, *arguments]
    if (script := shutil.which(program)) and (interpreter := _python_of(script)):
        spelt_out = [*interpreter, script, *arguments]
        if (changed := hooked(spelt_out, names)) != spelt_out:
            return changed
    return [program, *arguments]


def _empties(options: list[str]) -> bool:
    """Whether these options of `env` start the command with an empty environment."""
    return not {"-", "-i", "--ignore-environment"}.isdisjoint(options)


def _with_our_variables(arguments: list[str], names: str) -> list[str]:
    """Given the arguments of `env`, put back the variables that its options remove."""
    end = 0
    while end < len(arguments) and arguments[end].startswith("-"):
        end += 2 if arguments[end] in _ENV_OPTIONS_WITH_A_VALUE else 1
    if not _empties(arguments[:end]):
        return arguments
    return [*arguments[:end], f"{VARIABLE}={names}", f"PYTHONPATH={_HOOK}", *arguments[end:]]


def _python_of(script: str) -> list[str]:
    """The words of a script's #! line, if that line starts a Python."""
    with suppress(OSError), open(script, "rb") as file:
        line = os.fsdecode(file.readline(_LONGEST_SHEBANG))
        words = line[2:].split() if line.startswith("#!") else []
        if any(_PYTHON.fullmatch(os.path.basename(word)) for word in words):
            return words
    return []


def _through_the_launcher(arguments: list[str]) -> list[str]:
    """Put `hook/launch.py` between Python's options and its program, if the options skip the hook."""
    options: list[str] = []
    program = list(arguments)
    flags = ""
    while program and program[0] != "-" and (found := _OPTIONS.fullmatch(program[0])):
        word = program.pop(0)
        flags += found["flags"]
        if found["letter"] in ("c", "m"):
            if found["flags"]:
                options.append(f"-{found['flags']}")
            program = [f"-{found['letter']}", *filter(None, [found["value"]]), *program]
            break
        options.append(word)
        if found["letter"] and not found["value"] and program:
            options.append(program.pop(0))
    if program[:1] == ["--"]:
        del program[0]
    if not set(flags) & set("IES") or (program and program[0].startswith("--")):
        return arguments
    launcher = str(_HOOK / "launch.py")
    return arguments if program[:1] == [launcher] else [*options, launcher, *program]


def install(undo: ExitStack) -> None:
    set_variables(undo, with_hook(os.environ))
    when_imported(undo, "subprocess", lambda module: replace(undo, module.Popen, "__init__", _start))
    when_imported(
        undo, "multiprocessing.util", lambda module: replace(undo, module, "spawnv_passfds", _spawn)
    )


def _start(original: Any) -> Any:
    def start(process: Any, args: Any, *more: Any, **named: Any) -> None:
        if VARIABLE in os.environ and not is_on_a_bench_thread():
            if (
                isinstance(args, list | tuple)
                and args
                and not (named.get("shell") or named.get("executable"))
            ):
                words = [os.fsdecode(word) for word in args]
                if (changed := hooked(words, os.environ[VARIABLE])) != words:
                    args = changed
            given = os.environ if named.get("env") is None else named["env"]
            variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
            needed = {VARIABLE: os.environ[VARIABLE]} | variables | with_hook(variables)
            if needed != variables:
                named["env"] = needed
        original(process, args, *more, **named)

    return start


def _spawn(original: Any) -> Any:
    """Run the hook in the workers of `multiprocessing`, which inherit this Python's -I, -E or -S."""

    def spawn(path: Any, args: Any, passfds: Any) -> Any:
        words = [os.fsdecode(word) for word in args]
        return original(path, hooked(words, os.environ.get(VARIABLE, "")), passfds)

    return spawn
