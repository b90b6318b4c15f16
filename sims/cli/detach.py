"""`up --detach`: runs `up` again in a child process, which tells its parent when it is ready.

The child's stdout is a pipe to the parent, until the child writes `_READY` on it. Its stderr is a log.
"""

import os
import shutil
import subprocess
import sys
from typing import NoReturn

from sims.cli.terminal import Refusal, say
from sims.files import registry
from virtual_bus.system.processes import start_detached

_READY = "\0ready\n"


def detach(arguments: list[str]) -> NoReturn:
    """Run `otdp-sim ARGUMENTS`, pass on what it prints until it is ready, and exit."""
    path, log = registry.create(registry.LOG)
    # The child gets our sys.path, so that it imports our `sims` and not a folder in the working directory.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with log, path.open("rb") as logged:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
        child = start_detached([sys.executable, "-P", "-m", "sims", *arguments], env=variables, **pipes)
        try:
            ready = _relay(child)
        except BaseException:
            child.terminate()
            raise
        status = 0 if ready else child.wait()
        shutil.copyfileobj(logged, sys.stderr.buffer)
    if ready:
        say(f"The bench is process {child.pid}, and logs to {path}. otdp-sim down stops it.")
        raise SystemExit(0)
    path.unlink(missing_ok=True)
    if status <= 0:
        raise Refusal("the bench was stopped before it was ready")
    raise SystemExit(status)


def _relay(child: "subprocess.Popen[bytes]") -> bool:
    """Copy the child's output until it is ready. Return False if it ends first."""
    for line in child.stdout or ():
        if line.rstrip() == _READY.rstrip().encode():
            return True
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    return False


def report_ready() -> None:
    """Tell the parent that the bench is ready. Raise if the parent has gone, so no bench runs unannounced."""
    print(_READY, end="", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
