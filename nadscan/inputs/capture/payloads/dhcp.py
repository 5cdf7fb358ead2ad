"""Read a machine's name, hardware address and lease in a DHCP message (RFC 2131 and 2132)."""

from nadscan.core.flow import IPV4_PREFIX
from nadscan.inputs.names.machines import Lease

_OPTIONS_AT = 240
_GRANTED, _HARDWARE, _COOKIE = slice(16, 20), slice(28, 34), slice(236, _OPTIONS_AT)
_MAGIC, _ETHERNET = b"\x63\x82\x53\x63", b"\1\6"
_PAD, _HOST_NAME, _MESSAGE_TYPE, _END, _ACK = 0, 12, 53, 255, b"\5"
_MAX_OPTIONS = 64


def lease_in(message: bytes, time_us: int) -> Lease | None:
    if message[_COOKIE] != _MAGIC or message[1:3] != _ETHERNET:
        return None
    options, rest = {}, message[_OPTIONS_AT:]
    for _ in range(_MAX_OPTIONS):
        if len(rest := rest.lstrip(bytes([_PAD]))) < 2 or rest[0] == _END:
            break
        options[rest[0]], rest = rest[2 : 2 + rest[1]], rest[2 + rest[1] :]
    granted = int.from_bytes(message[_GRANTED]) * (options.get(_MESSAGE_TYPE) == _ACK)
    address = (IPV4_PREFIX | granted).to_bytes(16) if granted else None
    name = options.get(_HOST_NAME, b"").rstrip(b"\0").decode("latin-1")
    return Lease(time_us, address, message[_HARDWARE].hex(":"), name)
