"""`known_as` under `run --isolate`, for programs that no Python hook reaches."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.clients import OTDP_SIM, PATIENCE, PSU_IDENTITY, as_ordinary_user, need

BY_ID = "/dev/serial/by-id/usb-FTDI_FT232R_USB_UART_B2-if00-port0"
RACK = f"""
[devices.left]
model = "reference-psu"
values = {{ voltage_setpoint = 1 }}
known_as = [
    "/dev/ttyUSB0?vid=0403&pid=6001&serial=A1",
    "tcp://scope.lab.local:5025",
    "TCPIP::192.0.2.9::INSTR",
]

[devices.third]
model = "reference-psu"
values = {{ voltage_setpoint = 3 }}
known_as = "udp://192.0.2.7:7001"

[devices.right]
model = "reference-psu"
values = {{ voltage_setpoint = 2 }}
known_as = [
    "{BY_ID}?vid=0403&pid=6015&serial=B2",
    "ASRL/dev/ttyS0::INSTR",
    "TCPIP::Supply::5025::SOCKET",
    "tcp://[2001:db8::5]:23",
    "TCPIP::192.0.2.9::inst1::INSTR",
    "TCPIP::supply::hislip0::INSTR",
]
"""
ASK_IN_C = r"""
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **arguments) {
    char reply[64];
    int port = open(arguments[1], O_RDWR | O_NOCTTY);
    if (write(port, "VOLT?\n", 6) != 6 || !fgets(reply, sizeof reply, fdopen(port, "r"))) return 1;
    return fputs(reply, stdout) < 0;
}
"""


def python(script):
    """A Python that has no hooks, because it has -I and lacks the bench's variable."""
    return ["sh", "-c", 'unset OTDP_SIM_NAMES; "$@"', "sh", sys.executable, "-I", "-c", script]


@pytest.fixture
def run(tmp_path):
    def run(*inner, bench=RACK, options=(), before=None, status=0):
        (tmp_path / "bench.toml").write_text(bench)
        before = as_ordinary_user(tmp_path) if before is None else before
        command = [*before, *OTDP_SIM, "run", "bench.toml", "--isolate", *options, "--", *inner]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, cwd=tmp_path)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout.splitlines()

    return run


def numbers(lines):
    return list(map(float, lines))


def test_static_and_dynamic_c_programs_open_each_path(run, tmp_path):
    need("gcc")
    for options in (["-o", "dynamic"], ["-o", "static", "-static"]):
        subprocess.run(["gcc", "-xc", "-", *options], input=ASK_IN_C, text=True, cwd=tmp_path, check=True)
    script = f"./static /dev/ttyUSB0; ./dynamic {BY_ID}; ./static /dev/ttyS0"
    assert numbers(run("sh", "-ec", script)) == [1, 2, 2]


def test_socat_and_lxi_reach_each_address(run):
    need("socat")
    need("lxi")
    script = """
for address in TCP:scope.lab.local:5025 TCP4:SUPPLY:5025 'TCP:[2001:db8::5]:23'; do
    echo 'VOLT?' | socat - "$address"
done
lxi scpi -a 192.0.2.9 'VOLT?'
"""
    assert numbers(run("sh", "-ec", script)) == [1, 2, 2, 1]


def test_node_reaches_a_host_name(run):
    need("node")
    script = r"""
const supply = require("net").connect(5025, "scope.lab.local", () => supply.write("*IDN?\n"));
supply.on("data", reply => { process.stdout.write(reply); supply.end(); });
"""
    assert run("node", "-e", script) == [PSU_IDENTITY]


def test_a_lookup_that_wants_a_configured_network_succeeds(run):
    script = """
import socket
for host, family in ("scope.lab.local", socket.AF_INET), ("2001:db8::5", socket.AF_INET6):
    print(len(socket.getaddrinfo(host, 5025, family, socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)))
"""
    assert run(*python(script)) == ["1", "1"]


def test_udp_vxi11_and_hislip_answer_at_their_names(run):
    script = r"""
import pyvisa, socket
with socket.socket(type=socket.SOCK_DGRAM) as supply:
    supply.connect(("192.0.2.7", 7001))
    supply.send(b"VOLT?\n")
    print(float(supply.recv(64)))
for name in "192.0.2.9", "192.0.2.9::inst1", "supply::hislip0":
    print(float(pyvisa.ResourceManager("@py").open_resource(f"TCPIP::{name}::INSTR").query("VOLT?")))
"""
    assert numbers(run(*python(script))) == [3, 1, 2, 2]


def test_discovery_finds_the_simulated_adapters_and_nothing_else(run):
    script = r"""
import serial, serial.tools.list_ports
for found in sorted(serial.tools.list_ports.comports()):
    with serial.Serial(found.device) as port:
        port.write(b"VOLT?\n")
        print(found.device, found.vid, found.pid, found.serial_number, float(port.readline()))
"""
    assert run(*python(script)) == [
        "/dev/ttyS0 None None None 2.0",
        f"/dev/ttyUSB0 {0x0403} {0x6001} A1 1.0",
        f"/dev/ttyUSB1 {0x0403} {0x6015} B2 2.0",
    ]


def test_a_python_that_has_the_hooks_reaches_the_same_devices(run):
    bench = """
[devices.left]
model = "reference-psu"
values = { voltage_setpoint = 1 }
known_as = "/dev/ttyUSB0?vid=0403&pid=6001"

[devices.right]
model = "reference-psu"
values = { voltage_setpoint = 2 }
known_as = "tcp://supply:5025"
"""
    script = r"""
import serial, socket, serial.tools.list_ports
print(*(found.device for found in serial.tools.list_ports.grep("0403:6001")))
with serial.Serial("/dev/ttyUSB0") as port, socket.create_connection(("supply", 5025)) as supply:
    port.write(b"VOLT?\n")
    supply.sendall(b"VOLT?\n")
    print(float(port.readline()), float(supply.makefile().readline()))
"""
    assert run(sys.executable, "-c", script, bench=bench) == ["/dev/ttyUSB0", "1.0 2.0"]


def test_a_path_still_works_after_a_replug(run):
    bench = """
[devices.psu]
model = "reference-psu"
known_as = "/dev/ttyACM0"
faults = [{ kind = "disconnect", on = "IDN", times = 1 }]
"""
    script = r"""
import serial
for _ in range(2):
    with serial.Serial("/dev/ttyACM0") as port:
        try:
            port.write(b"*IDN?\n")
            print(port.readline().decode().strip())
        except serial.SerialException:
            print("unplugged")
"""
    assert run(*python(script), bench=bench) == ["unplugged", PSU_IDENTITY]


def test_a_fault_that_refuses_clients_does_so_at_every_name(run):
    bench = """
[devices.psu]
model = "reference-psu"
known_as = ["tcp://192.0.2.7:5025", "/dev/ttyUSB0"]
link = "tcp://127.0.0.1:0"
faults = [{ kind = "disconnect", on = "IDN", times = 1, ms = 60000 }]
"""
    script = r"""
import contextlib, errno, os, socket, subprocess
print(os.path.exists("/dev/ttyUSB0"))
with socket.create_connection(("192.0.2.7", 5025)) as supply, contextlib.suppress(ConnectionResetError):
    supply.sendall(b"*IDN?\n")
    assert not supply.recv(64)
"""
    script += f"""
subprocess.run({OTDP_SIM} + ["status"], check=True, stdout=subprocess.DEVNULL)
print(errno.errorcode[socket.socket().connect_ex(("192.0.2.7", 5025))], os.path.exists("/dev/ttyUSB0"))
"""
    assert run(*python(script), bench=bench) == ["True", "ECONNREFUSED False"]


def test_a_name_may_be_the_address_of_the_link_itself(run):
    bench = """
[devices.psu]
model = "reference-psu"
link = "vxi11://192.0.2.9"
known_as = "TCPIP::192.0.2.9::INSTR"
"""
    script = "import vxi11; print(vxi11.Instrument('192.0.2.9').ask('*IDN?'))"
    assert run(*python(script), bench=bench) == [PSU_IDENTITY]


def test_the_rest_of_dev_keeps_working(run):
    script = """
import multiprocessing, os, socket
open("/dev/null", "w").write("gone")
assert open("/dev/zero", "rb").read(2) == bytes(2) and len(open("/dev/urandom", "rb").read(2)) == 2
multiprocessing.Lock()  # This is a file in /dev/shm.
master, slave = os.openpty()
os.write(os.open(os.ttyname(slave), os.O_WRONLY | os.O_NOCTTY), b"pty")
reader, writer = os.pipe()
os.write(os.open(f"/dev/fd/{writer}", os.O_WRONLY), b"pipe")
print(os.read(master, 9).decode(), os.read(reader, 9).decode(), socket.gethostbyname("localhost"))
"""
    assert run(*python(script)) == ["pty pipe 127.0.0.1"]


def with_a_made_up_system(script):
    """What runs a command as root, among shared mounts and with made-up ports. Then `script` runs."""
    setup = """
mount --make-rshared /
mkdir dev; mount -t tmpfs tmpfs dev; mkdir -p dev/pts dev/serial/by-id
for name in null urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done
mount -t devpts -o ptmxmode=666 devpts dev/pts; ln -s pts/ptmx dev/ptmx
echo real | tee dev/ttyUSB0 dev/ttyUSB7 dev/usbtmc0 > dev/video0
ln -s ttyUSB7 dev/pump; ln -s ../../ttyUSB7 dev/serial/by-id/pump
mount --rbind dev /dev
echo '203.0.113.1 scope.lab.local printer' > hosts; mount --bind hosts /etc/hosts
cat /proc/self/mountinfo > before
"$@"
"""
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", setup + script, "sh"]


def test_real_ports_and_addresses_are_out_of_sight_and_the_system_is_left_as_it_was(run):
    outside = "cat /proc/self/mountinfo | cmp - before; cat /dev/ttyUSB0 /etc/hosts"
    inside = "echo $(ls /dev) $(ls /dev/serial/by-id); getent ahostsv4 scope.lab.local | grep -c 203.0.113.1"
    inside += "; grep printer /etc/hosts"
    assert run("sh", "-c", inside, before=with_a_made_up_system(outside)) == [
        f"null ptmx pts serial ttyS0 ttyUSB0 ttyUSB1 urandom video0 {Path(BY_ID).name}",
        "0",
        "203.0.113.1 printer",
        "real",
        "203.0.113.1 scope.lab.local printer",
    ]


def test_real_ports_stay_in_sight_if_hardware_is_allowed(run):
    script = f"cat /dev/pump /dev/serial/by-id/pump /dev/usbtmc0; test -c /dev/ttyUSB0; test -c {BY_ID}"
    found = run("sh", "-ec", script, options=["--allow", "hardware"], before=with_a_made_up_system(""))
    assert found == ["real"] * 3


def test_a_name_that_would_replace_a_system_file_is_refused(run, tmp_path):
    message = run("touch", "ran", options=["--known-as", "left=/dev/null"], status=2)
    assert "--isolate cannot replace /dev/null" in message
    assert not (tmp_path / "ran").exists()
