"""Two connections as each device logs them: one to port 443, and one blocked at port 23."""

import json

from tests.helpers import CLIENT as C
from tests.helpers import NOON
from tests.helpers import SERVER as S

ISO = "2025-03-04T13:00:{:02}+01:00".format
BSD = "Mar  4 12:00:{:02}".format


def kernel(prefix, port, flags="SYN", src=C, dst=S, src_port=40000, size=60):
    return (
        f"{prefix}IN=eth0 OUT= MAC=00:00 SRC={src} DST={dst} LEN={size} TOS=0x00 TTL=60 ID=1 DF "
        f"PROTO=TCP SPT={src_port} DPT={port} WINDOW=1024 RES=0x00 {flags} URGP=0 "
    )


def sophos(second, verdict, port, rest):
    return (
        f'<30>device="SFW" date=2025-03-04 time=13:00:{second:02} timezone="CET" '
        f'log_type="Firewall" '
        f'log_component="Firewall Rule" log_subtype="{verdict}" src_ip={C} dst_ip={S} '
        f'protocol="TCP" src_port=40000 dst_port={port} {rest}'
    )


def sonicwall(second, message, port, rest):
    return (
        f'<134>id=firewall sn=00C0 time="2025-03-04 12:00:{second:02} UTC" fw=203.0.113.1 pri=6 '
        f'm={message} msg="A b" src={C}:40000:X0 dst={S}:{port}:X1:www proto=tcp/https {rest}'
    )


def ftd(second, number, action, port, rest):
    return (
        f"{ISO(second)} ftd %FTD-1-{number}: AccessControlRuleAction: {action}, SrcIP: {C}, "
        f"DstIP: {S}, SrcPort: 40000, DstPort: {port}, Protocol: tcp, ACPolicy: Our edge, {rest}"
    )


def junos(second, event, port, rest):
    return (
        f"<14>1 {ISO(second)} srx RT_FLOW - RT_FLOW_SESSION_{event} [junos@2636.1.1.1.2.40 "
        f'source-address="{C}" source-port="40000" destination-address="{S}" '
        f'destination-port="{port}" protocol-id="6" {rest}]'
    )


def conntrack(second, event, port, sent="", received="", answer=""):
    return (
        f"[{NOON + second}.0     ]\t[{event}] tcp      6 src={C} dst={S} sport=40000 dport={port}"
        f"{sent}{answer} src={S} dst=203.0.113.1 sport={port} dport=40000{received}"
    )


def palo_alto_cef(second, kind, port, rest):
    return (
        f"{BSD(second)} fw CEF:0|Palo Alto Networks|PAN-OS|10|{kind}|TRAFFIC|1|src={C} dst={S} "
        f"spt=40000 dpt={port} proto=tcp cn1=77 {rest}"
    )


def azure(*tuples):
    flows = [{"rule": "a", "flows": [{"flowTuples": tuples}]}]
    return json.dumps({"records": [{"resourceId": "/A", "properties": {"flows": flows}}]}, indent=2)


UFW = [kernel("[UFW ALLOW] ", 443), kernel("[UFW BLOCK] ", 23)]
_TUPLE, _NAT = f"{C}/40000->{S}/443", f"203.0.113.1/1234->{S}/443"
_ASA = f"TCP connection 7 for outside:{S}/443"
_PF = "5,,,1000,igb0,match,{},in,4,0x0,,60,1,0,DF,6,tcp,60,{},{},40000,{},0,S,1,,1024,,mss".format
_MIKROTIK = "firewall,info {}input: in:e1 out:(unknown 0), proto TCP (SYN), {}:40000->{}:{}, len 60"
_CHECK_POINT = (
    '[action:"{}"; origin:"203.0.113.1"; time:"{}"; src:"{}"; dst:"{}"; proto:"6"; '
    's_port:"40000"; service:"{}"]'
)
_CEF = "CEF:0|A\\|B|Wall|1|9|{}|5|msg=dst\\=1.1.1.1 x src={} dst={} spt=40000 dpt={} proto=TCP {}"
_LEEF = (
    "LEEF:2.0|A|Wall|1|{}|^|devTime=04/03/2025 12:00:{:02} UTC^devTimeFormat=dd/MM/yyyy "
    "HH:mm:ss z^src={}^dst={}^srcPort=40000^dstPort={}^proto=6{}"
)

# These log only that the first connection began.
STARTS_ONLY = {
    "ufw": [f"{BSD(5 * n)} droplet-1 kernel: [ 12.5] {line}" for n, line in enumerate(UFW)],
    "unifi": [
        f"{ISO(0)} udm kernel: {kernel('[WAN_IN-20-A]', 443)}",
        f"{ISO(5)} udm kernel: {kernel('[WAN_IN-default-D]', 23)}",
    ],
    "journal": [
        json.dumps({"__REALTIME_TIMESTAMP": f"{NOON}000000", "MESSAGE": UFW[0]}),
        json.dumps(
            {"__REALTIME_TIMESTAMP": f"{NOON + 5}000000", "MESSAGE": [255, *UFW[1].encode()]}
        ),
    ],
    "splunk": ["_time,host,_raw", *(f'{ISO(5 * n)},a,"{line}"' for n, line in enumerate(UFW))],
    "pfsense": [
        f"{BSD(0)} pf filterlog[1]: {_PF('pass', C, S, 443)}",
        f"<134>1 {ISO(5)} pf filterlog 1 - - {_PF('block', C, S, 23)}",
    ],
    "mikrotik": [
        f"mar/04/2025 12:00:00 {_MIKROTIK.format('', C, S, 443)}",
        f"{ISO(5)} router {_MIKROTIK.format('drop ', C, S, 23)}",
    ],
    "windows": [
        "#Fields: date time action protocol src-ip dst-ip src-port dst-port size tcpflags tcpsyn "
        "tcpack tcpwin icmptype icmpcode info path pid",
        f"2025-03-04 12:00:00 ALLOW TCP {C} {S} 40000 443 0 - 0 0 0 - - - SEND 4",
        f"2025-03-04 12:00:05 DROP TCP {C} {S} 40000 23 60 S 1 0 1024 - - - RECEIVE 4",
    ],
    "meraki": [
        f"<134>1 {NOON}.000000000 MX flows allow src={C} dst={S} protocol=tcp "
        f"sport=40000 dport=443",
        f"{NOON + 5}.000000000 MX firewall src={C} dst={S} protocol=tcp sport=40000 "
        f"dport=23 pattern: 1 all",
    ],
    "sophos utm": [
        f'2025:03:04-12:00:0{5 * n} utm ulogd[1]: id="2001" sys="SecureNet" sub="packetfilter" '
        f'action="{action}" fwrule="1" srcip="{C}" dstip="{S}" proto="6" length="60" '
        f'srcport="40000" dstport="{port}" tcpflags="SYN"'
        for n, (action, port) in enumerate([("accept", 443), ("drop", 23)])
    ],
    "check point": [
        f"<134>1 {ISO(2)} gw CheckPoint 1 - {_CHECK_POINT.format('Accept', NOON, C, S, 443)}",
        f"<134>1 {ISO(7)} gw CheckPoint 1 - {_CHECK_POINT.format('Drop', NOON + 5, C, S, 23)}",
    ],
    "asa": [
        f"{ISO(0)} asa %ASA-6-302013: Built outbound {_ASA} ({S}/443) to in:{C}/40000 "
        f"(203.0.113.1/9)",
        f'{ISO(5)} asa %ASA-4-106023: Deny tcp src a:{C}/40000 dst b:{S}/23 by access-group "x"',
        f"{ISO(9)} asa %ASA-6-302014: Teardown {_ASA} to in:{C}/40000 duration "
        f"0:00:09 bytes 9500 TCP FINs",
    ],
    "cef": [
        f"{ISO(0)} fw {_CEF.format('Allowed', C, S, 443, 'act=allow')}",
        f"{ISO(9)} fw {_CEF.format('Packet denied', C, S, 23, 'rt=Mar 04 2025 12:00:05 GMT')}",
    ],
}

# These count 5 packets with 500 bytes of payload, and 4 back with 9,000.
WITH_COUNTS = {
    "sophos": [
        sophos(0, "Allowed", 443, 'sent_pkts=0 recv_pkts=0 connevent="Start" connid="7"'),
        sophos(5, "Denied", 23, "duration=0 sent_pkts=0 recv_pkts=0"),
        sophos(
            9,
            "Allowed",
            443,
            'duration=9 sent_pkts=5 recv_pkts=4 sent_bytes=700 recv_bytes=9160 connid="7"',
        ),
    ],
    "sonicwall": [
        sonicwall(0, 98, 443, "sent=60"),
        sonicwall(5, 36, 23, "fw_action='drop'"),
        sonicwall(9, 537, 443, "sent=700 rcvd=9160 spkt=5 rpkt=4 cdur=9000"),
    ],
    "ftd": [
        ftd(0, 430002, "Allow", 443, "InitiatorPackets: 1, ResponderPackets: 0"),
        ftd(5, 430002, "Block with reset", 23, "InitiatorPackets: 1, ResponderPackets: 0"),
        ftd(
            9,
            430003,
            "Allow",
            443,
            "ConnectionDuration: 9, InitiatorPackets: 5, ResponderPackets: 4, "
            "InitiatorBytes: 770, ResponderBytes: 9216",
        ),
    ],
    "juniper": [
        junos(0, "CREATE", 443, 'session-id="7"'),
        junos(5, "DENY", 23, 'icmp-type="0"'),
        junos(
            9,
            "CLOSE",
            443,
            'session-id="7" packets-from-client="5" bytes-from-client="700" '
            'packets-from-server="4" bytes-from-server="9160" elapsed-time="9"',
        ),
    ],
    "juniper, standard": [
        f"{BSD(0)} srx RT_FLOW: RT_FLOW_SESSION_CREATE: session created {_TUPLE} 0x0 "
        f"junos-https {_NAT} 0x0 source rule 1 N/A N/A 6 web trust untrust 7 N/A(N/A) ge-0/0/1.0",
        f"{BSD(5)} srx RT_FLOW: RT_FLOW_SESSION_DENY: session denied "
        f"{C}/40000->{S}/23 0x0 None 6(0) deny trust untrust",
        f"{BSD(9)} srx RT_FLOW: RT_FLOW_SESSION_CLOSE: session closed TCP FIN: "
        f"{_TUPLE} 0x0 junos-https {_NAT} 0x0 source rule 1 N/A N/A 6 web trust "
        f"untrust 7 5(700) 4(9160) 9 UNKNOWN",
    ],
    "conntrack": [
        conntrack(0, "NEW", 443, answer=" [UNREPLIED]"),
        conntrack(1, "UPDATE", 443),
        conntrack(5, "NEW", 23, answer=" [UNREPLIED]"),
        conntrack(125, "DESTROY", 23, " packets=1 bytes=60", " packets=0 bytes=0", " [UNREPLIED]"),
        conntrack(129, "DESTROY", 443, " packets=5 bytes=700", " packets=4 bytes=9160"),
    ],
    "palo alto's cef": [
        palo_alto_cef(0, "start", 443, "externalId=1 act=allow in=60 out=0 cn3=0"),
        palo_alto_cef(5, "drop", 23, "externalId=2 act=deny in=60 out=0 cn3=0"),
        palo_alto_cef(9, "end", 443, "externalId=3 act=allow in=700 out=9160 cn3=9")
        + " PanOSPacketsSent=5 PanOSPacketsReceived=4",
    ],
    "leef": [
        f"{BSD(5)} fw {_LEEF.format('deny', 5, C, S, 23, '')}",
        f"{BSD(9)} fw "
        f"{_LEEF.format('allow', 0, C, S, 443, '^srcPackets=5^dstPackets=4')}"
        "^srcBytes=700^dstBytes=9160",
    ],
    "azure": azure(
        f"{NOON},{C},{S},40000,443,T,O,A,B,,,,",
        f"{NOON + 5},{C},{S},40000,23,T,I,D,B,,,,",
        f"{NOON + 300},{C},{S},40000,443,T,O,A,C,3,600,1,216",
        f"{NOON + 400},{C},{S},40000,443,T,O,A,E,2,170,3,9000",
    ).splitlines(),
}
