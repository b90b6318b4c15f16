"""The VISA attributes that a resource's name implies, whatever link its device is really on."""

from typing import Any

from pyvisa import attributes, constants
from pyvisa.constants import InterfaceType, LineState
from pyvisa.constants import ResourceAttribute as Attribute

from virtual_bus.visa_names import VisaName

_MESSAGE_SETTINGS = {Attribute.timeout_value, Attribute.termchar, Attribute.termchar_enabled}
_PTY_SETTINGS = {
    Attribute.asrl_baud_rate,
    Attribute.asrl_stop_bits,
    Attribute.asrl_flow_control,
    Attribute.asrl_end_in,
    Attribute.asrl_avalaible_number,
}
"""The serial settings that are passed on to a pty. A pty refuses parity, data bits and modem lines."""
_FRAME_SETTINGS = {Attribute.asrl_parity, Attribute.asrl_data_bits}
"""The further settings that RFC 2217 carries."""
# The device drives the first group of lines, and the host drives the second. All of them start asserted.
_READY_LINES = (Attribute.asrl_cts_state, Attribute.asrl_dsr_state, Attribute.asrl_dcd_state)
_DRIVEN_LINES = (Attribute.asrl_dtr_state, Attribute.asrl_rts_state, Attribute.gpib_ren_state)
FIXED = {
    Attribute.gpib_primary_address,
    Attribute.gpib_secondary_address,
    Attribute.tcpip_hislip_overlap_enable,
}
"""The attributes that cannot be changed: another value would mean another device, or a mode that we lack."""


def parity_letter(parity: int) -> str:
    """The letter of a VISA parity, as in 8E1."""
    return constants.Parity(parity).name[0].upper()


def interface_of(name: VisaName) -> InterfaceType:
    return InterfaceType[name.interface.lower()]


def board_of(name: VisaName) -> int | None:
    """The board's number, or None for a serial port that is named by its path."""
    board = name.parts.get("board", "0")
    return int(board) if board.isdecimal() else None


def passed_on(name: VisaName, address: VisaName) -> set[Attribute]:
    """Return the attributes that are passed on to PyVISA-py's session, as they change what crosses the link.

    `name` is what the program opened, and `address` is where the simulated device really is.
    """
    if name.interface == address.interface == "ASRL":
        line = _PTY_SETTINGS | _FRAME_SETTINGS if address.is_rfc2217 else _PTY_SETTINGS
        return _MESSAGE_SETTINGS | line | {Attribute.suppress_end_enabled}
    if name.resource_class == address.resource_class == "SOCKET":
        return _MESSAGE_SETTINGS | {Attribute.suppress_end_enabled}
    if name.interface == "ASRL" or address.is_stream:
        # Before each read, library.py itself decides whether the terminator ends that read.
        return _MESSAGE_SETTINGS - {Attribute.termchar_enabled}
    return _MESSAGE_SETTINGS


def implied(name: VisaName) -> dict[int, Any]:
    """The starting value of each attribute that this kind of resource has."""
    table: Any = attributes.AttributesPerResource
    kinds = table[interface_of(name), name.resource_class] | table[attributes.AllSessionTypes]
    parts = name.parts
    known = {
        Attribute.resource_name: name.canonical,
        Attribute.resource_class: name.resource_class,
        Attribute.resource_manufacturer_name: "otdp-sim",
        Attribute.interface_type: interface_of(name),
        Attribute.interface_number: board_of(name) or 0,
        Attribute.gpib_primary_address: int(parts.get("primary", 0)),
        Attribute.gpib_secondary_address: int(parts.get("secondary", constants.VI_NO_SEC_ADDR)),
        Attribute.manufacturer_id: int(parts.get("vendor", "0"), 16),
        Attribute.model_code: int(parts.get("product", "0"), 16),
        Attribute.usb_serial_number: parts.get("serial"),
        Attribute.usb_interface_number: int(parts.get("number", 0)),
        Attribute.is_4882_compliant: True,
        Attribute.tcpip_address: parts.get("host"),
        Attribute.tcpip_hostname: parts.get("host"),
        Attribute.tcpip_device_name: parts.get("device"),
        Attribute.tcpip_is_hislip: parts.get("device", "").lower().startswith("hislip"),
        Attribute.tcpip_hislip_overlap_enable: False,
        Attribute.tcpip_port: int(parts.get("port", 0)),
        **dict.fromkeys((*_READY_LINES, *_DRIVEN_LINES), LineState.asserted),
    }
    values = {kind.attribute_id: known.get(kind.attribute_id, kind.default) for kind in kinds}
    return {key: value for key, value in values.items() if value is not attributes.NotAvailable}
