"""The private names of other libraries that we rely on. If an upgrade changes one, its test says which."""

import asyncio
import io
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import _pytest.timing
import can
import minimalmodbus
import pyvisa
import serial
import simpy
from pyvisa_py.protocols.hislip import Instrument


def test_simpy_has_the_now_and_queue_that_the_timeline_uses():
    """See virtual_bus/time/timeline.py."""
    environment = simpy.Environment()
    event = environment.timeout(5)
    [(due, _, _, queued)] = environment._queue
    environment._now = 3
    assert (due, queued, environment.now) == (5, event, 3)


def test_sys_has_the_current_frames_that_the_watchdog_uses():
    """See virtual_bus/system/stacks.py."""
    frame = sys._current_frames()[threading.get_ident()]
    assert frame.f_globals is globals()


def test_asyncio_has_the_hooks_that_the_virtual_loop_uses():
    """See sims/otdp/virtual_time/loop.py."""
    calls = []

    class Loop(asyncio.BaseEventLoop):
        def select(self, timeout):
            return ["an event"]

        def _process_events(self, events):
            calls.append(events)

        def _write_to_self(self):
            calls.append("woken")

    loop = Loop()
    loop._selector = loop
    loop._clock_resolution = 120  # A timer that is due within this counts as due.
    loop.call_later(60, calls.append, "timer")
    handle = loop.call_soon_threadsafe(loop.stop)
    assert list(loop._ready) == [handle]
    loop.run_forever()
    loop.close()
    assert calls == ["woken", ["an event"], "timer"]


def test_re_has_the_parser_that_example_strings_come_from():
    """See sims/sources/descriptor/strings.py."""
    [(repeat, (least, most, [(literal, code)]))] = re._parser.parse("a{2,3}")
    assert (str(repeat), least, most, str(literal), code) == ("MAX_REPEAT", 2, 3, "LITERAL", ord("a"))


def test_python_can_has_the_flush_and_parse_data_that_blf_logs_use():
    """See sims/recordings/formats/can_logs/blf.py."""
    file = io.BytesIO()
    writer = can.BLFWriter(file, compression_level=0)
    header = file.getvalue()
    writer.on_message_received(can.Message(arbitration_id=0x123, data=b"ab"))
    writer._flush()
    container = file.getvalue().removeprefix(header)
    [message] = can.BLFReader(io.BytesIO(header))._parse_data(container[container.rindex(b"LOBJ") :])
    assert (message.arbitration_id, message.data) == (0x123, b"ab")


def test_pyvisa_py_has_the_hislip_state_that_the_backend_uses(start):
    """See plugins/pyvisa_otdp/wires.py."""
    bench = start("reference-psu", links={"psu": "hislip://127.0.0.1:0"})
    client = Instrument("127.0.0.1", port=bench["psu"].endpoint.port)
    with client._sync, client._async:
        client._send_data_packet(b"OUTP?\n")
        assert (client.receive(1), client._msg_type, client._payload_remaining) == (b"0", "DataEnd", 1)
        assert (client._rmt, client._message_id) == (0, 0xFFFF_FF02)


def test_pyvisa_has_the_resource_name_and_session_that_the_redirection_uses():
    """See sims/client/visa.py."""
    resource = pyvisa.resources.Resource(pyvisa.ResourceManager("@py"), "GPIB::8")
    resource.session = 7
    assert (resource._resource_name, resource._session) == ("GPIB0::8::INSTR", 7)
    resource.session = None


def test_pyvisa_has_the_ignored_warnings_that_the_backend_changes():
    """See plugins/pyvisa_otdp/statuses.py."""
    library = pyvisa.ResourceManager("@py").visalib
    with library.ignore_warning(7, pyvisa.constants.StatusCode.success_max_count_read):
        assert library._ignore_warning_in_session[7] == {pyvisa.constants.StatusCode.success_max_count_read}


def test_pyvisa_has_the_memory_of_backends_that_the_redirection_clears():
    """See sims/client/visa.py."""
    wrapper = pyvisa.highlevel.get_wrapper_class("py")
    assert pyvisa.highlevel._WRAPPERS["py"] is wrapper


def test_python_can_has_the_functions_that_the_redirection_replaces():
    """See sims/client/python_can.py."""
    assert can.interface._get_class_for_interface("virtual").__name__ == "VirtualBus"
    assert can.util._create_bus_config({"interface": "virtual"})["interface"] == "virtual"


def test_pyserial_has_the_members_that_the_redirection_replaces():
    """See sims/client/pyserial.py."""
    port = serial.Serial(parity="E", bytesize=7)
    assert (port._parity, port._bytesize) == ("E", 7)
    assert {"_reconfigure_port", "_update_dtr_state", "_update_rts_state"} <= set(dir(port))


def test_threading_has_the_hooks_that_the_clock_uses():
    """See sims/client/clock/threads.py and channel.py."""
    lock = threading.RLock()
    assert threading.Condition(lock)._acquire_restore == lock._acquire_restore
    assert repr(lock).startswith("<unlocked")
    assert repr(threading.Lock()).startswith("<unlocked")
    assert callable(threading._register_atexit)
    with ThreadPoolExecutor() as pool:
        assert {pool.submit(threading.current_thread).result()} == pool._threads


def test_asyncio_has_the_waking_sockets_and_timers_that_the_clock_uses():
    """See sims/client/clock/event_loops.py."""
    loop = asyncio.SelectorEventLoop()
    timer = loop.call_at(5, print)
    assert (loop._scheduled, timer._when) == ([timer], 5)
    loop._csock.send(b"x")
    loop._ssock.setblocking(True)
    assert loop._ssock.recv(1) == b"x"
    loop.close()


def test_pytest_has_the_clocks_that_stay_real():
    """See sims/client/clock/replacing.py."""
    assert (_pytest.timing.time, _pytest.timing.perf_counter) == (time.time, time.perf_counter)


class TestPytestHasTheMembersThatASweepResets:
    """See plugins/pytest_otdp_sim/sweeps.py."""

    def test_members(self, request):
        item = request.node
        assert vars(item)["_instance"] is self
        assert item._obj == self.test_members
        assert isinstance(item._report_sections, list)
        assert callable(item._initrequest)
        assert callable(item._repr_failure_py)


def test_minimalmodbus_has_the_read_times_that_the_clock_clears():
    """See sims/client/clock/following.py."""
    assert isinstance(minimalmodbus._latest_read_times, dict)
