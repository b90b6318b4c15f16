"""Holds an oven at 50 degrees with four threads. It knows nothing of the simulator.

The threads' periods have common multiples, so several often wake together. The heater's voltage depends on
the order in which their readings arrive, so a change in that order shows in the recording.
"""

import queue
import socket
import threading
import time

import can
import pyvisa
import serial

DURATION_S = 30
readings = queue.Queue()
done = threading.Event()


def read_meter():
    with socket.create_connection(("meter.lab.test", 5025), timeout=1) as link, link.makefile("rb") as lines:
        while not done.is_set():
            link.sendall(b"MEAS:VOLT?\n")
            readings.put(100 * float(lines.readline()))
            time.sleep(0.5)


def read_guard():
    with serial.Serial("/dev/ttyUSB0", 9600, timeout=0.75) as port:
        while not done.wait(1):
            port.write(b"MEAS:VOLT?\n")
            line = port.readline()
            readings.put(100 * float(line) if line else None)


def read_ecu():
    request = can.Message(arbitration_id=0x7E0, data=b"\x03\x22\x01\x00", is_extended_id=False)
    with can.Bus(interface="socketcan", channel="can0") as bus:
        while not done.wait(1):
            bus.send(request)
            response = bus.recv(0.25)
            readings.put(int.from_bytes(response.data[4:6]) / 100 if response else None)


def main():
    psu = pyvisa.ResourceManager().open_resource("GPIB0::5::INSTR")
    psu.write("VOLT 0;:OUTP ON")
    threads = [threading.Thread(target=reader) for reader in (read_meter, read_guard, read_ecu)]
    for thread in threads:
        thread.start()
    estimate, time_outs = 20, 0
    end = time.monotonic() + DURATION_S
    while time.monotonic() < end:
        if (reading := readings.get(timeout=5)) is None:
            time_outs += 1
        else:
            estimate += (reading - estimate) / 2
            psu.write(f"VOLT {min(max(2.7 + (50 - estimate) / 4, 0), 5):.3f}")
    done.set()
    for thread in threads:
        thread.join()
    psu.write("OUTP OFF")
    psu.close()
    print(f"{estimate:.6f} degrees, {time_outs} time-outs")


if __name__ == "__main__":
    main()
