"""Which port numbers belong to servers."""

import numpy as np

from nadscan.core.flow import NO_PORT, Array, Mask

# Registered ports that servers commonly listen on, besides the system ports below 1024.
_REGISTERED_SERVICES = (
    *(1080, 1194, 1433, 1521, 1723, 1812, 1813, 1883, 1900, 1935, 2049, 3128, 3306, 3389, 3478),
    *(4500, 5060, 5061, 5222, 5223, 5228, 5353, 5355, 5432, 5672, 5900, 5985, 5986, 6379, 6443),
    *(8000, 8008, 8080, 8443, 8883, 8888, 9200, 11211, 27017),
)

# The extra entry at the end is for NO_PORT (-1).
_IS_SERVICE = np.zeros(65536 + 1, np.bool_)
_IS_SERVICE[[*range(1, 1024), *_REGISTERED_SERVICES]] = True
_IS_SERVICE[[68, 546]] = False  # DHCP gives its clients system ports too.

# The system ports that are in use today. Malware likes the others, such as 444.
_USUAL_SYSTEM_PORTS = (
    *(20, 21, 22, 23, 25, 37, 43, 49, 53, 70, 79, 88, 102, 104, 110, 111, 113, 119, 135, 139, 143),
    *(179, 389, 445, 464, 465, 502, 513, 514, 515, 548, 554, 563, 587, 631, 636, 853, 873, 902),
    *(989, 990, 993, 995),
)

# DNS, HTTP, NTP and HTTPS, for which an ordinary host contacts a great many servers.
EVERYDAY_PORTS = (53, 80, 123, 443)

WEB_PORTS = (80, 443, 3000, 5000, 8000, 8008, 8080, 8081, 8443, 8888)

# Where agents deliver logs and metrics, or fetch their configuration.
_AGENT_PORTS = (1514, 2003, 4317, 4318, 4505, 4506, 5044, 6514, 8086, 8140, 9997, 10051, 24224)

_IS_ODD = np.ones(len(_IS_SERVICE), np.bool_)
_IS_ODD[[*_USUAL_SYSTEM_PORTS, *_REGISTERED_SERVICES, *WEB_PORTS, *_AGENT_PORTS, NO_PORT]] = False

# The system ports over which UDP carries streams: QUIC, IPsec, syslog and DNS over QUIC.
STREAMING_SYSTEM_PORTS = (443, 500, 514, 853)

# GTP, VXLAN and Geneve. Each direction is a separate, unanswered flow.
TUNNEL_PORTS = (2152, 4789, 6081, 8472)

# TCP services that ask for a password, grouped by how their harmless traffic looks.
LOGIN_PORTS = {
    "remote_access": {
        21: "FTP",
        22: "SSH",
        23: "Telnet",
        2222: "SSH",
        2323: "Telnet",
        3389: "RDP",
        5900: "VNC",
    },
    "file_sharing": {139: "SMB", 445: "SMB"},
    "mail": {
        25: "SMTP",
        110: "POP3",
        143: "IMAP",
        465: "SMTP",
        587: "SMTP",
        993: "IMAP",
        995: "POP3",
    },
    "database": {
        1433: "SQL Server",
        1521: "Oracle",
        3306: "MySQL",
        5432: "PostgreSQL",
        27017: "MongoDB",
    },
}
LOGIN_SERVICES = {port: name for family in LOGIN_PORTS.values() for port, name in family.items()}
_IS_LOGIN = np.isin(np.arange(len(_IS_SERVICE)), list(LOGIN_SERVICES))

# UDP services that will answer a small request, from any address, with a far larger reply.
AMPLIFIER_PORTS = (17, 19, 53, 69, 111, 123, 137, 161, 389, 520, 1434, 1900, 3702, 5353, 11211)

# Linux takes client ports from here up; Windows and macOS from a part of the same range.
FIRST_CLIENT_PORT = 32768
FIRST_DYNAMIC_PORT = 49152  # RFC 6335. Windows gives its RPC services these, anew at each start.

FTP_DATA_PORT, FTP_PORT, SMTP_PORT, DNS_PORT, DHCP_PORT = 20, 21, 25, 53, 67
NTP_PORT, HTTPS_PORT, QUIC_PORT, SIP_PORT = 123, 443, 443, 5060
MAIL_SENDING_PORTS, MAIL_READING_PORTS = (SMTP_PORT, 465, 587), (110, 143, 993, 995)
KERBEROS_PORT, WINDOWS_PORTS, WINRM_PORTS = 88, (135, 139, 445), (5985, 5986)


def is_service_port(ports: Array) -> Mask:
    return _IS_SERVICE.take(ports)


def is_odd_port(ports: Array) -> Mask:
    """This is for TCP."""
    return _IS_ODD.take(ports)


def is_login_port(ports: Array) -> Mask:
    return _IS_LOGIN.take(ports)


def may_be_proxy_port(ports: Array) -> Mask:
    """Web proxies listen at port 80, or at a registered one such as 3128 or 8080."""
    return np.asarray((ports == 80) | (ports >= 1024) & (ports < FIRST_CLIENT_PORT))
