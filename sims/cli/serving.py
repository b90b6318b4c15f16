"""What every command that serves devices does: start, announce, wait or run a command, and clean up."""

import json
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from sims.cli.terminal import Refusal, refusing, say
from virtual_bus.formatting import printable
from virtual_bus.system import processes

if TYPE_CHECKING:
    from sims import Bench
    from virtual_bus.system.family import Family

# Signals are listed by name, because no system has them all.
_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT", "SIGBREAK")
_STOP_SIGNALS = (*_KEYBOARD_SIGNALS, "SIGTERM", "SIGHUP")
_PASSED_SIGNALS = (*_STOP_SIGNALS, "SIGUSR1", "SIGUSR2")
MARK = "OTDP_SIM_JSON_FILE"
"""The environment variable that identifies this run's command and its descendants, by its unique value."""
_PATIENCE_WHEN_STOPPING_S = 2
"""Once the user has asked for a stop, a call into a model that takes longer than this aborts the bench."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print the addresses as one line of JSON.")
verbose_option = click.option("-v", "--verbose", is_flag=True, help="Show the traffic, and explain silence.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
allow_option = click.option(
    "--allow",
    multiple=True,
    metavar="NAME",
    help="Let unread-errors or unused-faults pass, or let hardware be reached.",
)
isolate_option = click.option(
    "--isolate",
    is_flag=True,
    help="Use a private network and /dev, where hard-coded names lead to the devices in any language.",
)
clock_option = click.option("--clock", type=click.Choice(["real", "stepped", "auto"], case_sensitive=False))
speed_option = click.option(
    "--speed", type=float, help="How many times as fast the real clock runs.  [default: 1]"
)


class CommandLast(click.Command):
    """A click command that takes everything after `--` as its parameter `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


class _Signals:
    """Catches signals. A stop signal ends the wait for the bench, and is passed on to the user's command."""

    def __init__(self) -> None:
        self.caught: int | None = None
        """The latest signal that has asked for a stop."""
        self.child: subprocess.Popen[bytes] | None = None
        self.family: Family | None = None
        """The user's command, together with the processes that it has started."""
        self.bench: Bench | None = None
        self.is_starting = False
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        # A signal may land on any thread, so each signal writes to this socket to wake the main thread.
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)

    def catch(self, names: tuple[str, ...]) -> None:
        for number in (each for each in signal.Signals if each.name in names):
            # Under nohup, SIGHUP is ignored, and it must stay ignored.
            if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle)

    def wait(self, until: Callable[[], object]) -> None:
        while not until():
            self._reader.recv(64)

    def stop(self) -> None:
        """End the wait and the command, from any thread."""
        self._handle(signal.SIGTERM, None)
        self.wake()

    def wake(self) -> None:
        with suppress(BlockingIOError):
            self._writer.send(b"\0")

    def _handle(self, number: int, _: object) -> None:
        name = signal.Signals(number).name
        if name not in _STOP_SIGNALS:
            if self.child:
                self.child.send_signal(number)
            return
        self.caught = number
        if self.is_starting:  # Interrupt the start, since a model's code may never return.
            self.is_starting = False
            raise KeyboardInterrupt
        if self.bench and (watchdog := self.bench.engine.watchdog):
            watchdog.patience_s = min(watchdog.patience_s, _PATIENCE_WHEN_STOPPING_S)
        # Pass the signal on, unless the terminal has sent it to the command too, as it does with Ctrl-C.
        if self.family and not (name in _KEYBOARD_SIGNALS and processes.shares_the_keyboard()):
            self.family.send(number)

    def start(self, start: Callable[[], "Bench"]) -> "Bench":
        """Make the bench. A stop signal meanwhile raises `KeyboardInterrupt`."""
        self.is_starting = True
        try:
            self.bench = start()
        finally:
            self.is_starting = False
        return self.bench


def serve(
    start: Callable[[], "Bench"],
    command: list[str],
    *,
    as_json: bool,
    verbose: bool,
    listen: str | None = None,
    detached: bool = False,
    isolate: bool = False,
) -> None:
    """Serve the bench that `start` makes until `command` ends or a stop is requested, and then exit.

    `listen` is the control address. If `detached`, this is the process that `up --detach` has started.
    """
    if isolate:
        _enter_a_private_network(command)
    from sims import ModelError
    from sims.bench.verdict import FalsePass
    from sims.control.access import Listening, token
    from sims.control.server import ControlServer

    signals = _Signals()
    signals.catch(_PASSED_SIGNALS if command else _STOP_SIGNALS)
    status = 0
    try:
        with refusing(), ExitStack() as stack:
            # Check the control API's token and address first, so that a bad one is refused before the bench
            # begins a recording.
            token()
            if listening := None if listen is None else Listening.at(listen):
                stack.enter_context(listening.socket)
            bench = stack.enter_context(signals.start(partial(_with_real_names, start) if isolate else start))
            bench.engine.aborted.add_done_callback(lambda _: signals.stop())
            control = stack.enter_context(ControlServer(bench, listening, signals.stop))
            stack.callback(bench.close)  # Close the bench before the server answers `otdp-sim down`.
            devices = {name: bench[name].endpoint.as_json() for name in bench}
            addresses = {"control": control.url, "devices": devices}
            if as_json:
                click.echo(json.dumps(addresses))
            elif not command:
                from sims.cli.announce import announce

                announce(bench, control.url)
                hint = "" if detached else " Ctrl-C stops the bench."
                say(f"\nReady: {bench.clock} clock, seed {bench.seed}.{hint}")
            if detached and not signals.caught:
                from sims.cli.detach import report_ready

                report_ready()
            if verbose:
                _show_traffic(bench, stack)
            if command:
                status = _run(command, addresses, signals, bench, is_isolated=isolate)
                # If a stop signal has cut the command short, the checks for the end of a run are skipped,
                # such as the one for errors that the command never read.
                bench.check(finished=status == 0 or not signals.caught)
            else:
                signals.wait(lambda: signals.caught)
    except KeyboardInterrupt:
        # As in a shell, a signal gives 128 plus its number. Without a command, a stop is the normal end.
        status = 128 + (signals.caught or signal.SIGINT) if command else 0
    except FalsePass:  # Each failure was shown when it happened.
        status = status or 1
    except ModelError:
        status = 1
    raise SystemExit(status)


def _enter_a_private_network(command: list[str]) -> None:
    """Move this process into a private network. Call this before any import that starts a thread."""
    from virtual_bus.system import require_linux

    if not command:
        raise click.UsageError("only a command can reach an isolated bench; put one after --")
    with refusing():
        require_linux("--isolate", "give the device a known_as, or the driver another address")
        from virtual_bus.system import namespace

        namespace.isolate()


def _with_real_names(start: Callable[[], "Bench"]) -> "Bench":
    from sims.cli.isolation import serve_known_names

    bench = start()
    try:
        serve_known_names(bench.engine)
    except BaseException:
        bench.engine.shut_down()
        raise
    return bench


def _show_traffic(bench: "Bench", stack: ExitStack) -> None:
    """Print the log from a thread of its own, so that a slow terminal never holds up a device."""
    done = threading.Event()

    def follow() -> None:
        shown, last = 0, False
        while not last:
            last = done.wait(0.05)
            for entry in bench.log(after=shown):
                # A gap in the serial numbers means that entries left the log before they were shown. A gap
                # before a control entry is not reported, since a reset empties the log and then adds such an
                # entry.
                if entry.serial > shown + 1 and entry.kind != "control":
                    say(f"... {entry.serial - shown - 1} entries were not shown")
                say(str(entry))
                shown = entry.serial

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    # The stack runs these in reverse: it tells the thread to finish, and then waits up to 2 seconds for it.
    stack.callback(follower.join, 2)
    stack.callback(done.set)


def _run(
    command: list[str], addresses: Mapping[str, Any], signals: _Signals, bench: "Bench", *, is_isolated: bool
) -> int:
    """Run the command, and give its exit status. As in a shell, a signal gives 128 plus its number."""
    from sims.cli.environment import environment, joined
    from virtual_bus.system.family import guarded

    if signals.caught:
        return 128 + signals.caught
    with (
        environment(addresses) as addressed,
        joined(bench, command, addressed, is_isolated=is_isolated) as (command, variables),
        guarded(MARK, variables[MARK]) as family_of,
    ):
        try:
            child = signals.child = processes.start(command, variables)
        except OSError as error:
            raise Refusal(f"cannot run {printable(command[0])}: {error.strerror}") from None
        family = signals.family = family_of(child.pid)
        if bench.engine.recorder:
            bench.engine.call(bench.engine.recorder.command_started)
        if signals.caught:
            family.send(signals.caught)

        def await_end() -> None:
            child.wait()
            signals.wake()

        threading.Thread(target=await_end, daemon=True).start()
        signals.wait(lambda: child.returncode is not None)
        if signals.caught:
            family.end()
    if bench.engine.recorder and not child.returncode:
        bench.engine.call(bench.engine.recorder.command_passed)
    return child.returncode if child.returncode >= 0 else 128 - child.returncode
