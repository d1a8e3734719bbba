"""Which URLs and addresses endpoints and webhooks may reach. No I/O."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from yarl import URL

ADVICE = "To allow it, start the server with --allow-private-endpoints."

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_TUNNELS = (IPv6Network("2002::/16"), IPv6Network("2001::/23"))  # 6to4; Teredo and others
_DOCUMENTATION = IPv6Network("3fff::/20")
_AZURE_HOST = IPv4Address("168.63.129.16")  # a public number that only the machine's host answers


def is_public(text: str) -> bool:
    """Return whether an address is public."""
    # `ipaddress` calls multicast global, and IPv6 addresses that wrap a private IPv4 one.
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address in _NAT64:  # how a network with only IPv6 reaches IPv4
            return is_public(str(IPv4Address(int(address) & 0xFFFF_FFFF)))
        is_special = any(address in network for network in (*_TUNNELS, _DOCUMENTATION))
        return address in _GLOBAL_UNICAST and address.is_global and not is_special
    is_special = address.packed[:3] in (b"\xc0\0\0", b"\xc0\x58\x63") or address == _AZURE_HOST
    return address.is_global and not address.is_multicast and not is_special


def flaw_of(text: str) -> str | None:
    """Return why a text is no URL to call at all."""
    with suppress(ValueError):
        url = URL(text)
        is_plain = text.isprintable() and " " not in text
        if url.scheme in ("http", "https") and url.raw_host and url.port and is_plain:
            has_credentials = url.raw_user is not None or url.raw_password is not None
            return (
                "A URL is shown to all who list it, so keep credentials out." * has_credentials
                or None
            )
    return "It must look like https://models.example.com/faces."


def objection_to(text: str) -> str | None:
    """Return what speaks against a URL before its name is looked up. Dialling checks the rest."""
    url = URL(text)
    if url.scheme != "https":
        return f"It must use HTTPS. {ADVICE}"
    host = (url.raw_host or "").rstrip(".").lower()
    number = _as_address(host)
    if host.rpartition(".")[2] == "localhost" or (number and not is_public(number)):
        return f"It must be a public address. {ADVICE}"
    return None


def _as_address(host: str) -> str | None:
    with suppress(ValueError):
        return str(ip_address(host))
    with suppress(OSError, ValueError):  # such as 127.1, or 0x7f000001
        return socket.inet_ntoa(socket.inet_aton(host))
    return None
