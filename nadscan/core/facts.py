"""Protocol facts: what a connection's opening messages showed, as the bits of a flow's `facts`.

A clear bit means only that nothing showed the fact. State files store these numbers.
"""

import numpy as np

from nadscan.core.columns import cached
from nadscan.core.flow import Flows, Mask, is_among
from nadscan.core.ports import WEB_PORTS, is_odd_port

# The protocol, whatever the port. An opening with none of the three next is of no known protocol.
OPENING = 1 << 0  # The connection's first payload was seen.
HTTP = 1 << 1
TLS = 1 << 2  # Also QUIC.
OTHER_PROTOCOL = 1 << 3
SHELL = 1 << 4  # The client sent a command interpreter's banner or prompt.
COMMAND = 1 << 5  # The server sent a command with which intruders begin, such as whoami.
BANNER = 1 << 6  # The server sent an interpreter's banner: it is a bind shell.
MINING = 1 << 7  # A login or a job of the Stratum protocol.

# Of any HTTP request in the connection.
POST = 1 << 8  # Or PUT.
REFERRER = 1 << 9
NO_LANGUAGE = 1 << 10  # There is no Accept-Language header. Only captures show this.
NO_AGENT = 1 << 11
BROWSER_AGENT = 1 << 12  # The user agent is that of a desktop's browser.
OUTDATED_AGENT = 1 << 13  # It is Mozilla/4 or less, which no browser has been since 2009.
SCRIPT_AGENT = 1 << 14  # It is that of a command-line tool, or a scripting language's library.
SCRIPT_PATH = 1 << 15  # The path names a script on the server, as with .php.
PROGRAM_PATH = 1 << 16  # It names a program, or a script that the client would run.
HTTP_1_0 = 1 << 17  # Zeek's log does not show this.
# Of any HTTP reply.
PROGRAM = 1 << 18
NOT_FOUND = 1 << 19
OCSP = 1 << 20

NO_SERVER_NAME = 1 << 21  # In a TLS ClientHello.
SELF_SIGNED = 1 << 22  # The server's certificate, which TLS 1.3 hides.
CA_SIGNED = 1 << 23
DEFAULT_SUBJECT = 1 << 24  # Its subject has an example value, such as OpenSSL proposes.

# In SMTP and FTP.
LOGIN = 1 << 25
SENT = 1 << 26

NO_SUCH_NAME = 1 << 27  # A DNS question got NXDOMAIN.
# Of the name that was asked for, or that the server has.
RANDOM_NAME = 1 << 28  # The registered part cannot be pronounced.
SHARED_DOMAIN = 1 << 29  # It is under a domain that gives names to anyone, as with dynamic DNS.
ADDRESS_CHECK = 1 << 30  # It suggests a service that tells a client its public address.
POOL_NAME = 1 << 31  # It suggests a mining pool.
UNRESOLVED = 1 << 32  # The input shows the client's DNS answers, and none gave this address.

ADMIN_SHARE = 1 << 33  # ADMIN$, or a drive such as C$.
PROGRAM_COPY = 1 << 34  # A program or script was written to a share.
# The DCE-RPC interfaces that were bound, or whose pipes were opened.
SERVICES = 1 << 35
TASKS = 1 << 36
WMI = 1 << 37
DCOM = 1 << 38  # IDispatch, by which a script drives an application.
REGISTRY = 1 << 39
DIRECTORY = 1 << 40
# A call does not name its interface, so each of these counts only together with that.
SERVICE_CALL = 1 << 41  # Creates, changes or starts a service.
TASK_CALL = 1 << 42  # Registers or runs a task.
METHOD_CALL = 1 << 43  # Runs a WMI method, such as the one that creates a process.
REPLICATION_CALL = 1 << 44  # Asks for the directory's changes, which include password hashes.

REDIRECT = 1 << 45  # An HTTP reply has a status from 300 to 399, and so no file.
SUBSCRIPTION = 1 << 46  # An HTTP request forwards Windows events, which uses WinRM's port.
PROXIED = 1 << 47  # The client asked a web proxy, by CONNECT or with a whole URL.
BORROWED_NAME = 1 << 48  # Only another client was seen to use this name for the address.

# What the record stands for, where that is no ordinary flow.
NAME_LOG = 1 << 49  # A line in the log of a resolver or a proxy.
DNS_ANSWER = 1 << 50  # A look-up, whose destination is the address that it gave.
REMEMBERED = 1 << 51  # All of a host's contacts with a server, from the state file.

PROTOCOLS = HTTP | TLS | OTHER_PROTOCOL
OF_CERTIFICATE = SELF_SIGNED | CA_SIGNED | DEFAULT_SUBJECT
OF_NAME = RANDOM_NAME | SHARED_DOMAIN | ADDRESS_CHECK | POOL_NAME
OF_ADMINISTRATION = ADMIN_SHARE | PROGRAM_COPY | SERVICES | TASKS | WMI | DCOM | REGISTRY
OF_ADMINISTRATION |= DIRECTORY | SERVICE_CALL | TASK_CALL | METHOD_CALL | REPLICATION_CALL
_MAX_PAGE_BYTES, _MIN_FILE_BYTES = 300_000, 100_000


def has_all(flows: Flows, wanted: int, without: int = 0) -> Mask:
    return np.asarray(flows["facts"] & (wanted | without) == wanted)


def has_any(flows: Flows, wanted: int) -> Mask:
    return np.asarray(flows["facts"] & wanted != 0)


@cached
def is_from_name_log(flows: Flows) -> Mask:
    return has_any(flows, NAME_LOG)


def is_unknown_protocol(flows: Flows) -> Mask:
    """On a service's own port, other than the web's, it is taken to be that service."""
    is_free = is_odd_port(flows["dst_port"]) | is_among(flows["dst_port"], WEB_PORTS)
    return has_all(flows, OPENING, without=PROTOCOLS | MINING) & is_free


def is_shell(flows: Flows) -> Mask:
    """Within a known protocol, such text is a page or a message."""
    return has_any(flows, SHELL | COMMAND) & ~has_any(flows, PROTOCOLS)


def is_bind_shell(flows: Flows) -> Mask:
    return has_all(flows, BANNER | OPENING, without=PROTOCOLS)


def is_program_download(flows: Flows) -> Mask:
    """A post to a .dll or an .exe may run it on the server, and then gets a page in reply."""
    has_file = ~has_any(flows, POST | NOT_FOUND | REDIRECT) | (flows["dst_bytes"] > _MAX_PAGE_BYTES)
    is_asked_for = has_any(flows, PROGRAM_PATH) & has_file
    return has_all(flows, PROGRAM, without=TLS | OTHER_PROTOCOL) | is_asked_for


def is_file_download(flows: Flows) -> Mask:
    """A dropper's script borrows the browser's user agent, and may fetch its program encrypted."""
    is_direct = has_all(flows, HTTP | BROWSER_AGENT, without=REFERRER | POST)
    return np.asarray(is_direct & (flows["dst_bytes"] > _MIN_FILE_BYTES))
