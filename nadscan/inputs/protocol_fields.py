"""Turn the fields of a protocol's messages into facts. Captures and logs share these rules."""

import re

from nadscan.core import facts

_SCRIPT_AGENT = re.compile(
    r"(?i)powershell|winhttp|certutil|autoit|indy library|^(curl|wget|python|ruby|libwww)"
)
_PROGRAM_EXTENSIONS = ("exe", "dll", "scr", "msi", "hta", "ps1", "vbs", "sct", "bat", "cmd", "sh")
_SCRIPT_EXTENSIONS = ("php", "asp", "aspx", "jsp", "cgi")
_PROGRAM_TYPE = re.compile(r"(?i)application/(x-(dosexec|executable|msdownload|msdos-prog)|hta)")
# The default subjects of OpenSSL and its forks, and the names that RFC 2606 keeps for examples.
_DEFAULT_SUBJECT = re.compile(
    r"(?i)widgits|some-state|default (city|company)|localhost|example\.(com|org|net)"
)
_SERVICES = {"http": facts.HTTP} | dict.fromkeys(("ssl", "tls", "quic"), facts.TLS)
_PIPES = {"svcctl": facts.SERVICES, "atsvc": facts.TASKS, "winreg": facts.REGISTRY}

# The first field of each interface's UUID, and Zeek's name for it. From [MS-SCMR], [MS-TSCH],
# [MS-WMI], [MS-OAUT], [MS-RRP] and [MS-DRSR].
INTERFACES = (
    (0x367ABB81, "svcctl", facts.SERVICES),
    (0x1FF70682, "atsvc", facts.TASKS),
    (0x86D35949, "ITaskSchedulerService", facts.TASKS),
    (0x9556DC99, "IWbemServices", facts.WMI),
    (0xF309AD18, "IWbemLevel1Login", facts.WMI),
    (0x00020400, "IDispatch", facts.DCOM),
    (0x338CD001, "winreg", facts.REGISTRY),
    (0xE3514235, "drsuapi", facts.DIRECTORY),
)
# The numbers of each kind of call, and Zeek's names for them.
CALLS = (
    ((11, 12, 19, 23, 24, 31, 44, 45), "(Create|Change|Start)Service", facts.SERVICE_CALL),
    ((0, 1, 12), "JobAdd|RegisterTask|SchRpcRun", facts.TASK_CALL),
    ((24, 25), "ExecMethod", facts.METHOD_CALL),
    ((3,), "GetNCChanges", facts.REPLICATION_CALL),
)


def of_service(names: str) -> int:
    """`names` lists the protocols that Zeek or Suricata found in a connection."""
    if names in ("", "failed"):
        return facts.OPENING * bool(names)
    return sum({_SERVICES.get(name, facts.OTHER_PROTOCOL) for name in re.findall(r"\w+", names)})


def of_method(method: str) -> int:
    """CONNECT only opens a tunnel through a proxy."""
    if method.upper() in ("", "CONNECT"):
        return (facts.OTHER_PROTOCOL | facts.PROXIED) * bool(method)
    return facts.HTTP | facts.POST * (method.upper() in ("POST", "PUT"))


def of_user_agent(agent: str) -> int:
    if _SCRIPT_AGENT.search(agent := agent.strip(" \t\"'")):
        return facts.SCRIPT_AGENT
    # Mobile agents do not count as browsers, as a phone's apps send them too.
    if not (browser := re.match(r"(?i)(?!.*(?:android|mobile))mozilla(/[1-4]\.)?", agent)):
        return 0 if agent else facts.NO_AGENT
    return facts.BROWSER_AGENT | facts.OUTDATED_AGENT * bool(browser[1])


def of_extension(extension: str) -> int:
    is_program = (extension := extension.lower()) in _PROGRAM_EXTENSIONS
    return facts.PROGRAM_PATH * is_program | facts.SCRIPT_PATH * (extension in _SCRIPT_EXTENSIONS)


def of_content_type(types: str) -> int:
    return facts.PROGRAM * bool(_PROGRAM_TYPE.search(types)) | facts.OCSP * ("/ocsp-" in types)


def of_subject(subject: str) -> int:
    return facts.DEFAULT_SUBJECT * bool(_DEFAULT_SUBJECT.search(subject))


def of_share(path: str) -> int:
    """`path` is that of an SMB share or of a named pipe."""
    last = re.sub(r"(?s).*(\\|\\x5c)", "", path.lower())
    return _PIPES.get(last, facts.ADMIN_SHARE * bool(re.fullmatch(r"(admin|[a-z])\$", last)))


def of_written_file(name: str) -> int:
    return facts.PROGRAM_COPY * (name.lower().rpartition(".")[2] in _PROGRAM_EXTENSIONS)


def of_interfaces(names: str) -> int:
    """`names` is Zeek's name for a DCE-RPC interface, or a list of UUIDs."""
    return sum({f for uuid, name, f in INTERFACES if name == names or f"{uuid:08x}-" in names})


def of_operation(operation: str) -> int:
    """`operation` is Zeek's name for a DCE-RPC call, or its number."""
    number = int(operation) if re.fullmatch(r"[0-9]{1,5}", operation) else None
    return sum(f for known, name, f in CALLS if number in known or re.search(name, operation))
