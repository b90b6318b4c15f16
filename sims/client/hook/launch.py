"""Runs the hook, and then the program, in a Python whose -I, -E or -S skips our `sitecustomize`.

`otdp_sim.pth` does not help under -S, or in a Python that lacks otdp-sim and must be kept from hardware.
The arguments are those that Python would have got: `-c CODE`, `-m MODULE`, a script, or `-` for stdin.
"""

import os
import runpy
import sys
import types


def _run_code(source, filename):
    # type: (str, str) -> None
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    exec(compile(source, filename, "exec"), vars(module))


def _launch():
    # type: () -> None
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    __import__("otdp_sim_hook").join_the_bench()
    arguments = sys.argv[1:] or ["-"]
    first = arguments[0]
    # Python puts the program's folder first on the path, unless it has -I or -P.
    if not (getattr(sys.flags, "isolated", False) or getattr(sys.flags, "safe_path", False)):
        folders = {"-c": "", "-": "", "-m": os.getcwd()}
        sys.path.insert(0, folders.get(first, os.path.dirname(os.path.realpath(first))))
    sys.argv[:] = [first] + arguments[2:] if first in ("-c", "-m") else arguments  # noqa: RUF005
    if first == "-c":
        _run_code(arguments[1], "<string>")
    elif first == "-m":
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif first != "-":
        runpy.run_path(first, run_name="__main__")
    elif sys.stdin.isatty():
        __import__("code").interact()
    else:
        _run_code(sys.stdin.read(), "<stdin>")


if __name__ == "__main__":
    _launch()
