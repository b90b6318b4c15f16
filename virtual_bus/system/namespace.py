"""Linux's namespaces: a private network, in which every address is local and from which nothing leads out,
and private mounts.
"""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

from virtual_bus.errors import BenchError

# From <sched.h>, <linux/sockios.h> and <net/if.h>.
_CLONE_NEWNS = 0x20000
_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_LOOPBACK_INDEX = 1

# From <sys/mount.h>.
_MS_BIND = 0x1000
_MS_REC = 0x4000
_MS_SLAVE = 0x80000
_MNT_DETACH = 2

# From <linux/netlink.h> and <linux/rtnetlink.h>.
_NLM_F_REQUEST = 0x1
_NLM_F_ACK = 0x4
_NLM_F_CREATE = 0x400
_RTM_NEWADDR = 20
_RTM_NEWROUTE = 24
_RT_TABLE_LOCAL = 255
_RTPROT_BOOT = 3
_RT_SCOPE_HOST = 254
_RTN_LOCAL = 2
_RTA_OIF = 4
_IFA_LOCAL = 2
_HEADER = struct.Struct("IHH8x")
"""nlmsghdr: length, type and flags."""
_ROUTE = struct.Struct("B3x4B4x")
"""rtmsg: family, table, protocol, scope and type."""
_ATTRIBUTE = struct.Struct("HHI")
"""rtattr: length and type, and then a number."""
_ADDRESS = struct.Struct("BB2xIHH")
"""ifaddrmsg: family, prefix length and interface. Then the length and type of an rtattr."""

_OWN_ADDRESSES = {socket.AF_INET: "198.19.255.254", socket.AF_INET6: "2001:2::1"}
"""The addresses that the private network gives itself. Both are in ranges reserved for benchmarks.

They are needed because getaddrinfo with AI_ADDRCONFIG fails on a host that has only loopback addresses.
"""

_REMEDY = """It needs user namespaces. To allow them:
  on Ubuntu 24.04 and later:  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  on other systems:           sudo sysctl user.max_user_namespaces=10000
  in Docker:                  --security-opt seccomp=unconfined --security-opt apparmor=unconfined"""


def isolate() -> None:
    """Move this process and its future children into a new network. The process must have only one thread."""
    try:
        try:
            # Try without a user namespace first. Root needs none, and inside one it would lose its access
            # to other users' files.
            _unshare(_CLONE_NEWNET)
        except PermissionError:
            _enter_user_namespace()
        with socket.socket() as any_socket:
            # This brings the loopback interface up. The argument is a struct ifreq: a name, flags and
            # padding.
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        _make_every_address_local(socket.AF_INET)
        _add_own_address(socket.AF_INET)
    except OSError as error:
        cause = "the limit on namespaces is reached" if error.errno == errno.ENOSPC else error.strerror
        raise BenchError(f"--isolate cannot make a network namespace: {cause}. {_REMEDY}") from None
    # A kernel may lack IPv6, and a container's /proc/sys is read-only. The bench's IPv4 needs neither.
    with suppress(OSError):
        Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
        Path("/proc/sys/net/ipv6/ip_nonlocal_bind").write_text("1")
        _make_every_address_local(socket.AF_INET6)
        _add_own_address(socket.AF_INET6)


def make_mounts_private() -> None:
    """Give the calling thread, and all that it starts from now on, mounts that nobody else sees.

    Call `isolate` first, since it gets the right to mount. Other threads keep the system's mounts.
    """
    _unshare(_CLONE_NEWNS)
    # The system's later mounts, such as an automounted home, still come in. Ours never go out.
    _mount("none", Path("/"), "", _MS_REC | _MS_SLAVE)


def bind(source: Path, target: Path) -> None:
    """Show `source`, with all that is mounted below it, in the place of `target`."""
    _mount(str(source), target, "", _MS_BIND | _MS_REC)


def cover(folder: Path) -> None:
    """Put an empty folder, which is kept in memory, in the place of `folder`."""
    _mount("tmpfs", folder, "tmpfs", 0, "mode=755")


def unmount(target: Path) -> None:
    """Take away the topmost mount at `target`."""
    if ctypes.CDLL(None, use_errno=True).umount2(bytes(target), _MNT_DETACH):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


def _mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    arguments = os.fsencode(source), bytes(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    if ctypes.CDLL(None, use_errno=True).mount(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


def _unshare(flags: int) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(flags):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _enter_user_namespace() -> None:
    """Enter new user and network namespaces.

    The user keeps their own IDs, so a program that we start gets none of our new capabilities.
    """
    user, group = os.geteuid(), os.getegid()
    _unshare(_CLONE_NEWUSER | _CLONE_NEWNET)
    # The kernel lets an unprivileged process write gid_map only after it has given up setgroups.
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _make_every_address_local(family: int) -> None:
    """The same as `ip route add local default dev lo`."""
    route = _ROUTE.pack(family, _RT_TABLE_LOCAL, _RTPROT_BOOT, _RT_SCOPE_HOST, _RTN_LOCAL)
    route += _ATTRIBUTE.pack(_ATTRIBUTE.size, _RTA_OIF, _LOOPBACK_INDEX)
    _create(_RTM_NEWROUTE, route)


def _add_own_address(family: socket.AddressFamily) -> None:
    """The same as `ip address add ADDRESS dev lo`."""
    address = socket.inet_pton(family, _OWN_ADDRESSES[family])
    head = _ADDRESS.pack(family, 8 * len(address), _LOOPBACK_INDEX, 4 + len(address), _IFA_LOCAL)
    _create(_RTM_NEWADDR, head + address)


def _create(kind: int, body: bytes) -> None:
    """Send one request to the kernel's routing service, and raise if it is refused."""
    flags = _NLM_F_REQUEST | _NLM_F_ACK | _NLM_F_CREATE
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(body), kind, flags) + body)
        (negated_errno,) = struct.unpack_from("i", kernel.recv(4096), _HEADER.size)
    if negated_errno:
        raise OSError(-negated_errno, os.strerror(-negated_errno))
