"""A stock UDS tester on vcan0, with a keep-alive on a timer. With --reset, it also resets the ECU."""

import sys
import threading
import time

import can
import isotp
import udsoncan
from udsoncan.client import Client
from udsoncan.connections import PythonIsoTpConnection

VIN, COUNTER, CALIBRATION = 0xF190, 0x0100, 0x0101
CODECS = {VIN: udsoncan.AsciiCodec(17), COUNTER: ">H", CALIBRATION: udsoncan.AsciiCodec(20)}
TESTER_PRESENT = can.Message(arbitration_id=0x7DF, is_extended_id=False, data=b"\x02\x3e\x80".ljust(8, b"\0"))


def keep_alive(bus, client, turn, stopped):
    """Send tester present to every ECU with no answer, and to this one with an answer."""
    while not stopped.wait(0.13):
        bus.send(TESTER_PRESENT)
        with turn:
            client.tester_present()


def session(client, turn):
    def ask(service, *arguments):
        time.sleep(0.05)
        with turn:
            return service(*arguments)

    ask(client.change_session, 3)
    print(ask(client.read_data_by_identifier_first, VIN))
    ask(client.write_data_by_identifier, CALIBRATION, "twenty letters long.")
    if "--reset" in sys.argv:
        ask(client.ecu_reset, 1)
    print([ask(client.read_data_by_identifier_first, COUNTER)[0] for _ in range(5)])
    print(ask(client.read_data_by_identifier_first, CALIBRATION))


def main():
    with can.Bus("vcan0", "socketcan") as bus, can.Notifier(bus, [], timeout=0.1) as notifier:
        address = isotp.Address(txid=0x7E0, rxid=0x7E8)
        stack = isotp.NotifierBasedCanStack(bus, notifier, address=address, params={"tx_padding": 0})
        config = {"data_identifiers": CODECS, "use_server_timing": False}
        with Client(PythonIsoTpConnection(stack), config=config) as client:
            turn, stopped = threading.Lock(), threading.Event()
            timer = threading.Thread(target=keep_alive, args=(bus, client, turn, stopped))
            timer.start()
            try:
                session(client, turn)
            finally:
                stopped.set()
                timer.join()


if __name__ == "__main__":
    main()
