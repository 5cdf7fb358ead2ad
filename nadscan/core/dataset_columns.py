"""Column names and service names of the NSL-KDD and NCTU data sets."""

KDD_BASIC = (
    *("duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes"),
    *("land", "wrong_fragment", "urgent"),
)
# These come from clear-text payloads, so they cannot be computed from headers.
KDD_CONTENT = (
    *("hot", "num_failed_logins", "logged_in", "num_compromised", "root_shell", "su_attempted"),
    *("num_root", "num_file_creations", "num_shells", "num_access_files", "num_outbound_cmds"),
    *("is_host_login", "is_guest_login"),
)
KDD_WINDOWS = (
    *("count", "srv_count", "serror_rate", "srv_serror_rate", "rerror_rate", "srv_rerror_rate"),
    *("same_srv_rate", "diff_srv_rate", "srv_diff_host_rate"),
    *("dst_host_count", "dst_host_srv_count", "dst_host_same_srv_rate", "dst_host_diff_srv_rate"),
    *("dst_host_same_src_port_rate", "dst_host_srv_diff_host_rate"),
    *("dst_host_serror_rate", "dst_host_srv_serror_rate"),
    *("dst_host_rerror_rate", "dst_host_srv_rerror_rate"),
)
KDD_COLUMNS = (*KDD_BASIC, *KDD_CONTENT, *KDD_WINDOWS)
KDD_FROM_HEADERS = (*KDD_BASIC, *KDD_WINDOWS)

TCP_SERVICES = {
    7: "echo",
    9: "discard",
    11: "systat",
    13: "daytime",
    15: "netstat",
    20: "ftp_data",
    21: "ftp",
    22: "ssh",
    23: "telnet",
    25: "smtp",
    37: "time",
    42: "name",
    43: "whois",
    53: "domain",
    57: "mtp",
    70: "gopher",
    71: "remote_job",
    77: "rje",
    79: "finger",
    80: "http",
    84: "ctf",
    87: "link",
    95: "supdup",
    101: "hostnames",
    102: "iso_tsap",
    105: "csnet_ns",
    109: "pop_2",
    110: "pop_3",
    111: "sunrpc",
    113: "auth",
    117: "uucp_path",
    119: "nntp",
    137: "netbios_ns",
    138: "netbios_dgm",
    139: "netbios_ssn",
    143: "imap4",
    150: "sql_net",
    175: "vmnet",
    179: "bgp",
    194: "IRC",
    210: "Z39_50",
    389: "ldap",
    433: "nnsp",
    443: "http_443",
    512: "exec",
    513: "login",
    514: "shell",
    515: "printer",
    520: "efs",
    530: "courier",
    540: "uucp",
    543: "klogin",
    544: "kshell",
    2784: "http_2784",
    5190: "aol",
    6000: "X11",
    6667: "IRC",
    8001: "http_8001",
}
UDP_SERVICES = {53: "domain_u", 69: "tftp_u", 123: "ntp_u"}
# The key is a type, or a type and a code. ICMPv6 has the same messages under other numbers.
ICMP_SERVICES = {8: "eco_i", 0: "ecr_i", (3, 3): "urp_i", (3, 1): "urh_i", 11: "tim_i", 5: "red_i"}
ICMPV6_SERVICES = {
    128: "eco_i",
    129: "ecr_i",
    (1, 4): "urp_i",
    (1, 3): "urh_i",
    3: "tim_i",
    137: "red_i",
}

_SERVICE_BY_LOWER_CASE = {name.lower(): name for name in TCP_SERVICES.values()}

# For each categorical column, a function that converts a value to the data set's letter case.
KDD_NORMALISERS = {
    "protocol_type": str.lower,
    "service": lambda value: _SERVICE_BY_LOWER_CASE.get(value.lower(), value.lower()),
    "flag": str.upper,
}

NCTU_SESSION = ("spt", "dpt", "duration", "out (bytes)", "in (bytes)", "proto")

_COUNTERS = ("cnt_dst", "cnt_src", "cnt_serv_src", "cnt_serv_dst")
_WINDOWS = {"": "2s", "_slow": "60s", "_conn": "last100"}

NCTU_COUNTERS = tuple(counter + suffix for suffix in _WINDOWS for counter in _COUNTERS)

# Maps an NCTU column to the feature that nadscan computes instead.
NCTU_COMPUTED_NAMES = {"app": "port_name"} | {
    counter + suffix: f"{counter}_{span}"
    for suffix, span in _WINDOWS.items()
    for counter in _COUNTERS
}
