"""Opens the transport at a caller's address, after checking that it suits the descriptor (OTDP rule S12)."""

from urllib.parse import parse_qsl, urlsplit

from otdp_host.descriptor.connection import CanSettings, Connection, SerialSettings
from otdp_host.transports import CanTransport, I2cTransport, SpiTransport, StreamTransport, Transport
from otdp_host.transports.tcp import TcpTransport

# The transport that each type of connection needs. Every other type needs a StreamTransport.
_KINDS: dict[str, type] = {"can": CanTransport, "i2c": I2cTransport, "spi": SpiTransport}
# The kind of transport that an address with each scheme opens.
_SCHEMES: dict[str, type] = {
    "tcp": StreamTransport,
    "serial": StreamTransport,
    "rfc2217": StreamTransport,
    "visa": StreamTransport,
    "vxi11": StreamTransport,
    "hislip": StreamTransport,
    "slcan": CanTransport,
    "socketcan": CanTransport,
}

# The defaults for a descriptor that has no serial settings of its own, such as a LAN instrument's.
_USUAL_SERIAL = {"baud": 115200, "data_bits": 8, "parity": "none", "stop_bits": 1, "rtscts": False}


async def connect(at: str | Transport, connection: Connection) -> Transport:
    """Open a transport. Raise ValueError for a bad address, and OSError if nothing answers there."""
    transport = await _open(at, connection)
    needs_ends = getattr(connection.settings, "read_termination", None) == "transport_eom"
    if needs_ends and not getattr(transport, "marks_ends", False):
        if isinstance(at, str):
            await transport.close()
        raise ValueError(
            "S12: transport_eom needs a link that marks the end of a message, such as VXI-11 or USBTMC"
        )
    return transport


async def _open(at: str | Transport, connection: Connection) -> Transport:
    scheme, _, rest = at.partition(":") if isinstance(at, str) else ("", "", "")
    scheme = scheme.lower()
    offered = _SCHEMES.get(scheme) if isinstance(at, str) else type(at)
    if offered is None or (isinstance(at, str) and not rest):
        forms = "tcp://HOST:PORT, serial:PATH, visa:RESOURCE, slcan://HOST:PORT or socketcan:NAME"
        raise ValueError(f'"{at}" is not an address; use {forms}')
    needed = _KINDS.get(connection.type, StreamTransport)
    if not issubclass(offered, needed):
        given = at if isinstance(at, str) else offered.__name__
        raise ValueError(
            f"S12: {connection.connection_key} is a {connection.type} connection, and {given} is not"
        )
    if isinstance(at, Transport):
        return at
    # pyserial, PyVISA and python-can are imported only for an address that needs them.
    if isinstance(connection.settings, CanSettings):
        from otdp_host.transports.python_can import PythonCanTransport

        if scheme == "socketcan":
            return await PythonCanTransport.socketcan(rest, connection.settings)
        _host_and_port(at)  # This only checks the address.
        return await PythonCanTransport.slcan(urlsplit(at).netloc)
    if scheme in ("serial", "rfc2217"):
        from otdp_host.transports.uart import open_port

        name, _, query = rest.partition("?")
        name = name if scheme == "serial" else f"rfc2217:{name}"
        return open_port(name, _serial_settings(connection, dict(parse_qsl(query))))
    if scheme == "tcp":
        return await TcpTransport.connect(*_host_and_port(at))
    resource = rest if scheme == "visa" else _resource_name(at)
    from otdp_host.transports.visa import VisaTransport

    return await VisaTransport.connect(resource)


def _resource_name(address: str) -> str:
    """The VISA resource name for a vxi11:// or hislip:// URL."""
    url = urlsplit(address)
    if not url.hostname:
        raise ValueError(f'"{address}" needs a host, as in {url.scheme}://127.0.0.1')
    port = f",{url.port}" if url.port else ""
    name = url.path.strip("/")
    if url.scheme == "hislip":
        return f"TCPIP::{url.hostname}::{name or 'hislip0'}{port}::INSTR"
    return f"TCPIP::{url.hostname}{port}::{name or 'inst0'}::INSTR"


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        url = urlsplit(address)
        if url.hostname and url.port:
            return url.hostname, url.port
    except ValueError as error:
        raise ValueError(f'"{address}" is not an address: {error}') from None
    raise ValueError(f'"{address}" needs a host and a port, as in {url.scheme}://127.0.0.1:5555')


def _serial_settings(connection: Connection, query: dict[str, str]) -> SerialSettings:
    """The port's settings. The address may repeat the descriptor's settings, but not contradict them (§3)."""
    if unknown := query.keys() - _USUAL_SERIAL.keys():
        raise ValueError(f'unknown serial setting "{min(unknown)}"; use {", ".join(_USUAL_SERIAL)}')
    fixed = connection.settings.model_dump() if isinstance(connection.settings, SerialSettings) else {}
    booleans = {"true": True, "false": False}
    asked = {key: int(text) if text.isdecimal() else booleans.get(text, text) for key, text in query.items()}
    for key in asked.keys() & fixed.keys():
        if asked[key] != fixed[key]:
            raise ValueError(
                f"S12: the address says {key}={query[key]}, but the descriptor says {fixed[key]}"
            )
    merged = {**_USUAL_SERIAL, **asked, **fixed}
    # The type requires max_frame_bytes, but opening a port doesn't use it.
    return SerialSettings.model_validate({key: merged[key] for key in _USUAL_SERIAL} | {"max_frame_bytes": 1})
