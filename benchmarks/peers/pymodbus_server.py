"""pymodbus's own server, with ten holding registers. Usage: pymodbus_server.py PORT"""

import sys

from pymodbus.server import StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

registers = SimData(0, count=10, values=0, datatype=DataType.REGISTERS)
StartTcpServer(SimDevice(1, [registers]), address=("127.0.0.1", int(sys.argv[1])))
