"""Memory for a large block of data, with few page faults.

The C library maps each allocation of 32 MiB or more afresh. Faulting that in, 4 KiB at a time, takes several
times as long as copying data into it. So on Linux we ask for huge pages, as numpy does for its arrays.
"""

import ctypes
import mmap
from io import BytesIO

from virtual_bus.system import LINUX

LARGE_BYTES = 32 << 20


def large_buffer(size: int) -> BytesIO:
    """Return `size` zero bytes to write over. They take no memory until they are written."""
    buffer = BytesIO(bytes(size))
    if LINUX:
        with buffer.getbuffer() as view:
            address = ctypes.addressof(ctypes.c_char.from_buffer(view))
        page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(page, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)  # It is only a hint.
    return buffer


def copy_of(data: memoryview) -> bytes:
    if len(data) < LARGE_BYTES:
        return bytes(data)
    buffer = large_buffer(len(data))
    buffer.write(data)
    return buffer.getvalue()
