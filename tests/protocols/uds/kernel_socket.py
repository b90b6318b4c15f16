"""The kernel's ISO-TP socket as the client. Only the QEMU guest has one, so pytest runs this only by name:

scripts/with-vcan --interface can0 pytest tests/protocols/uds/kernel_socket.py
"""

from tests.protocols.uds.test_stock_clients import PRINTED, STANDARD, diagnose


def test_udsoncan_on_the_kernels_socket(tmp_path):
    connection = "IsoTPSocketConnection(channel, address)"
    assert diagnose(tmp_path, "real", "socketcan:vcan0", connection, STANDARD) == PRINTED
