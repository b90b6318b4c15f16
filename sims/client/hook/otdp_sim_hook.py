"""Joins a program to its bench before the program's first line, or else keeps the program from hardware.

This Python may be old, or may lack otdp-sim. So the file uses only the standard library, and syntax that
Python 2.7 accepts too. Python would print an exception from here and run on, so a failure ends the process.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_END_OF_FOLDER = os.path.join(os.sep, "sims", "client", "hook")
_VARIABLE = "OTDP_SIM_NAMES"
_LIBRARIES = ("serial", "can", "pyvisa")
_SOCKET_EVENTS = ("socket.connect", "socket.sendto", "socket.sendmsg")

_has_run = False


def _fail(what, reason):
    # type: (str, str) -> None
    """End the process. An exception will not do, because the program could catch it and run on."""
    sys.stdout.flush()
    sys.stderr.write("otdp-sim: cannot redirect " + what + " to the bench: " + reason + "\n")
    sys.stderr.flush()
    os._exit(2)


class _Guard:
    """Stands in for a redirection that is not in place, and stops the program short of any hardware."""

    def __init__(self, reason):
        # type: (str) -> None
        import json

        self._reason = reason
        self._libraries = []  # type: list[str]
        self._sockets = []  # type: list[list[object]]
        try:
            for path in filter(None, os.environ.get(_VARIABLE, "").split(os.pathsep)):
                with open(path) as file:
                    bench = json.load(file)
                self._libraries += bench["libraries"]
                self._sockets += bench["sockets"]
        except (OSError, IOError):  # noqa: UP024
            self._libraries = list(_LIBRARIES)

    def install(self):
        # type: () -> None
        for name in self._libraries:
            if name in sys.modules:
                _fail(name, self._reason)
        sys.meta_path.insert(0, self)
        if self._sockets and hasattr(sys, "addaudithook"):
            sys.addaudithook(self._audit)

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        if name in self._libraries and self._is_installed(name):
            _fail(name, self._reason)

    find_module = find_spec  # This is Python 2's name for it.

    def _is_installed(self, name):
        # type: (str) -> bool
        if sys.version_info[0] < 3:  # noqa: UP036
            return True
        return any(each.find_spec(name, None) for each in sys.meta_path if each is not self)

    def _audit(self, event, arguments):
        # type: (str, tuple[object, ...]) -> None
        address = arguments if event == "socket.getaddrinfo" else None  # type: object
        if event in _SOCKET_EVENTS:
            address = arguments[1]
        if isinstance(address, tuple):
            for host, port in self._sockets:
                if str(address[0]).lower() == host and str(address[1]) == str(port):
                    _fail(str(host) + ":" + str(port), self._reason)
        elif event == "socket.gethostbyname" and arguments[0] in [host for host, _ in self._sockets]:
            _fail(str(arguments[0]), self._reason)


def _programs_own_sims():
    # type: () -> str
    """The path of the program's own module `sims`, if it has one. Importing ours would hide that module."""
    scripts = [word for word in sys.orig_argv[1:] if word.endswith(".py") and not word.startswith(_FOLDER)]
    path = os.path.join(os.path.dirname(scripts[0]) if scripts else "", "sims")
    if os.path.isfile(os.path.join(path, "client", "startup.py")):
        return ""
    return next(filter(os.path.isfile, [path + ".py", os.path.join(path, "__init__.py")]), "")


def _redirect():
    # type: () -> None
    if sys.version_info < (3, 11):  # noqa: UP036
        _Guard(sys.executable + " is older than Python 3.11; run the program with a newer one").install()
        return
    rival = _programs_own_sims()
    if rival:
        _Guard(rival + " has the name of otdp-sim's own package; rename it").install()
        return
    try:
        from sims.client.startup import start
    except ImportError as error:
        remedy = "install otdp-sim for that Python, and do not start it with -S"
        _Guard(sys.executable + " cannot import otdp-sim (" + str(error) + "); " + remedy).install()
        return
    try:
        start()
    except FileNotFoundError:
        _Guard("the bench has ended; start the program while the bench runs").install()


def join_the_bench():
    # type: () -> None
    """Redirect this program to its bench. Only the first call does so.

    `launch.py` makes a second call if `otdp_sim.pth` has run the hook already.
    """
    global _has_run
    # PYTHONPATH and `otdp_sim.pth` may each have added a hook's folder, and from different installs.
    sys.path[:] = [entry for entry in sys.path if not os.path.abspath(entry).endswith(_END_OF_FOLDER)]
    if _has_run:
        return
    _has_run = True
    try:
        _redirect()
    except Exception as error:
        _fail("the program", str(error))
