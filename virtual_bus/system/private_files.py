"""A private /dev, /sys/class/tty and /etc/hosts, in which simulated devices take the place of real ones.

Only the calling thread and the programs that it starts see them. The bench's thread keeps the system's
files, so it can still open a real port that the program cannot.
"""

import os
import re
import stat
from collections.abc import Collection, Mapping
from itertools import count
from pathlib import Path

from virtual_bus.errors import BenchError
from virtual_bus.names import SerialName
from virtual_bus.system.namespace import bind, cover, make_mounts_private, unmount

DEV = Path("/dev")
_OURS = DEV / ".otdp-sim"
_SYSTEM_DEV = _OURS / "dev"
"""The system's /dev. It stays mounted because ptmx works only in a folder that also holds pts."""
_TTY_CLASS = Path("/sys/class/tty")
_HOSTS = Path("/etc/hosts")
_NSSWITCH = Path("/etc/nsswitch.conf")
_NAME_CACHE = Path("/var/run/nscd")

_HARDWARE = re.compile(r"tty[A-Za-z].*|(rfcomm|usbtmc|gpib|hidraw)\d+|serial|bus")
"""The entries of /dev that can lead to an instrument. libusb opens its devices below /dev/bus."""
_ESSENTIAL = re.compile(r"null|zero|full|u?random|tty|ptmx|pts|fd|std(in|out|err)|shm|\.otdp-sim")
_USB_TTY = re.compile(r"/dev/tty(USB|ACM)\d+")


def enter(ports: Mapping[SerialName, Path], hosts: Mapping[str, str], *, hardware_allowed: bool) -> None:
    """Put the private files in place.

    `ports` gives the pty's stable path for each name below /dev, and `hosts` gives each host's IP address.
    """
    if hardware_allowed and not ports and not hosts:
        return
    for name in ports:
        if _ESSENTIAL.fullmatch(Path(name.port).parts[2]):
            raise BenchError(f"--isolate cannot replace {name.port}; use a name such as /dev/ttyUSB0")
    try:
        make_mounts_private()
        ports = _with_usb_ttys(ports, hardware_allowed)
        _replace_dev(ports, hardware_allowed)
        _replace_tty_class(ports)
        if hosts:
            _replace_hosts(hosts)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise BenchError(
            f"--isolate cannot make a private /dev, /sys/class/tty and /etc/hosts: {place}{error.strerror}."
            " In Docker, allow mounts with --security-opt apparmor=unconfined"
        ) from None


def _with_usb_ttys(ports: Mapping[SerialName, Path], hardware_allowed: bool) -> dict[SerialName, Path]:
    """Move each adapter's vid, pid and serial number to a name such as /dev/ttyUSB0.

    Programs that list serial ports look for them only there, since a name such as /dev/serial/by-id/... is
    only ever a second name of an adapter. If the same simulated device also has a ttyUSB or ttyACM name, that
    name is used. Otherwise the first free ttyUSB name is.
    """
    paths = {name.port: path for name, path in ports.items()}
    numbers = {name.port: name for name in ports if name.vid is not None and _USB_TTY.fullmatch(name.port)}
    for name, path in ports.items():
        if name.vid is not None and name.port not in numbers:
            own = (port for port in paths if _USB_TTY.fullmatch(port) and paths[port] == path)
            candidates = (f"/dev/ttyUSB{number}" for number in count())
            free = (
                port
                for port in candidates
                if port not in paths and not (hardware_allowed and os.path.exists(port))
            )
            port = next(own, None) or next(free)
            paths[port] = path
            numbers.setdefault(port, SerialName(port, name.vid, name.pid, name.serial))
    return {numbers.get(port, SerialName(port)): path for port, path in paths.items()}


def _is_hardware(entry: Path) -> bool:
    """Whether an entry of /dev can lead to an instrument, even under a name that udev or Docker gave it."""
    if _HARDWARE.fullmatch(entry.name):
        return True
    if entry.is_symlink():
        return bool(_HARDWARE.fullmatch(os.readlink(entry).removeprefix("/dev/").partition("/")[0]))
    status = entry.stat()
    if not stat.S_ISCHR(status.st_mode):
        return False
    in_sysfs = Path(f"/sys/dev/char/{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}")
    return bool(_HARDWARE.fullmatch(in_sysfs.resolve().name))


def _replace_dev(ports: Mapping[SerialName, Path], hardware_allowed: bool) -> None:
    hidden = [] if hardware_allowed else [entry.name for entry in DEV.iterdir() if _is_hardware(entry)]
    ptmx = (DEV / "ptmx").resolve().relative_to(DEV)  # It is a symlink in a container, or in another run.
    # Once /dev is covered, only a descriptor that was opened before still leads to the system's.
    system = os.open(DEV, os.O_PATH)
    try:
        cover(DEV)
        _SYSTEM_DEV.mkdir(parents=True)
        bind(Path(f"/proc/thread-self/fd/{system}"), _SYSTEM_DEV)
    finally:
        os.close(system)
    # The empty folder from `cover` is mounted on the system's /dev, so the recursive `bind` has copied that
    # mount too. Removing the copy uncovers the system's files.
    unmount(_SYSTEM_DEV)
    names = [Path(name.port) for name in ports]
    left_out = {*names, DEV / "ptmx", _OURS, *(DEV / name for name in hidden)}
    _mirror(_SYSTEM_DEV, DEV, left_out, {parent for name in names for parent in name.parents})
    (DEV / "ptmx").symlink_to(_SYSTEM_DEV / ptmx)
    for entry in hidden:
        _mask(_SYSTEM_DEV / entry)
    for name, path in zip(names, ports.values(), strict=True):
        name.parent.mkdir(parents=True, exist_ok=True)
        # `path` is the pty link's stable symlink. Pointing at it keeps the name valid when the pty is
        # replaced, which a mount of the pty would not.
        name.symlink_to(_SYSTEM_DEV / path.relative_to(DEV) if path.is_relative_to(DEV) else path)


def _mirror(source: Path, target: Path, left_out: Collection[Path], growing: Collection[Path]) -> None:
    """Show the entries of `source` in `target`.

    A folder in `growing` is rebuilt entry by entry and not mounted whole, so that we can add names to it.
    """
    for entry in source.iterdir():
        copy = target / entry.name
        if copy in left_out:
            continue
        if entry.is_symlink():
            copy.symlink_to(os.readlink(entry))
        elif copy in growing:
            copy.mkdir()
            _mirror(entry, copy, left_out, growing)
        elif entry.is_dir():
            copy.mkdir()
            bind(entry, copy)
        else:
            copy.touch()
            bind(entry, copy)


def _mask(entry: Path) -> None:
    """Make an entry of the system's /dev lead nowhere. A symlink needs nothing, as its target is masked."""
    if entry.is_symlink():
        return
    if entry.is_dir():
        cover(entry)
    else:
        (_OURS / "nothing").touch(mode=0)
        bind(_OURS / "nothing", entry)


def _replace_tty_class(ports: Collection[SerialName]) -> None:
    """List only the terminals that the private /dev has, and describe the simulated ones as a driver does."""
    ttys = {Path(name.port).name: name for name in ports if Path(name.port).parent == DEV}
    ttys = {tty: name for tty, name in ttys.items() if tty.startswith(("tty", "rfcomm"))}
    if not _TTY_CLASS.exists() and all(name.vid is None for name in ttys.values()):
        return
    entries = {
        entry.name: entry.resolve() for entry in _TTY_CLASS.iterdir() if os.path.lexists(DEV / entry.name)
    }
    for number, (tty, name) in enumerate(ttys.items(), start=1):
        entries[tty] = _describe(tty, name, number)
    cover(_TTY_CLASS)
    for tty, folder in entries.items():
        (_TTY_CLASS / tty).symlink_to(folder)


def _describe(tty: str, name: SerialName, number: int) -> Path:
    """Lay out one port as sysfs does, and return the folder that /sys/class/tty points at."""
    if name.vid is None:
        device = _add_device(_OURS / "sys/devices/pnp0" / f"00:{number:02x}", "pnp", "serial", id="PNP0501")
    else:
        adapter = _add_device(
            _OURS / "sys/devices/usb1" / f"1-{number}",
            "usb",
            "usb",
            idVendor=f"{name.vid:04x}",
            idProduct=f"{name.pid:04x}",
            serial=name.serial,
            busnum="1",
            devnum=str(number + 1),
            bNumInterfaces=" 1",
        )
        # A CDC ACM port belongs to the USB interface itself. Other adapters have one more level.
        is_acm = tty.startswith("ttyACM")
        driver = "cdc_acm" if is_acm else "usbserial_generic"
        device = _add_device(adapter / f"1-{number}:1.0", "usb", driver, bInterfaceNumber="00")
        if not is_acm:
            device = _add_device(device / tty, "usb-serial", "generic", port_number="0")
    folder = device / "tty" / tty
    folder.mkdir(parents=True)
    (folder / "device").symlink_to(device)
    (folder / "subsystem").symlink_to(_TTY_CLASS)
    (folder / "uevent").write_text(f"DEVNAME={tty}\n")
    return folder


def _add_device(folder: Path, bus: str, driver: str, **attributes: str | None) -> Path:
    bus_folder = _OURS / "sys/bus" / bus
    (bus_folder / "drivers" / driver).mkdir(parents=True, exist_ok=True)
    folder.mkdir(parents=True)
    (folder / "subsystem").symlink_to(bus_folder)
    (folder / "driver").symlink_to(bus_folder / "drivers" / driver)
    (folder / "uevent").write_text(f"DRIVER={driver}\n")
    for attribute, text in attributes.items():
        if text is not None:
            (folder / attribute).write_text(f"{text}\n", encoding="utf-8")
    return folder


def _replace_hosts(hosts: Mapping[str, str]) -> None:
    """Add `hosts` to /etc/hosts, and take out any real address that it has for them."""
    lines = [f"{address} {host} {host}." for host, address in hosts.items()]
    for line in os.fsdecode(_HOSTS.read_bytes()).splitlines():
        fields = line.partition("#")[0].split()
        if others := [host for host in fields[1:] if host.lower().removesuffix(".") not in hosts]:
            lines.append(" ".join([fields[0], *others]))
    _replace(_HOSTS, lines)
    # systemd-resolved, Avahi and nscd run outside our network, but their Unix sockets can still be reached.
    # They would give the real addresses, so lookups must not use them.
    if _NSSWITCH.exists():
        lines = os.fsdecode(_NSSWITCH.read_bytes()).splitlines()
        kept = [line for line in lines if not re.match(r"\s*hosts\s*:", line)]
        _replace(_NSSWITCH, [*kept, "hosts: files myhostname"])
    if _NAME_CACHE.is_dir():
        cover(_NAME_CACHE)


def _replace(file: Path, lines: list[str]) -> None:
    ours = _OURS / file.name
    ours.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    bind(ours, file)
