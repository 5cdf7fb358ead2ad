"""Write speed.py's inputs: training recordings under other addresses, and simulations."""

import gzip
import os
import shutil
import struct
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import nadscan
from nadscan.learning.datasets.download import data_folder

START = pd.Timestamp("2026-03-17", tz="UTC")
PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
ZEEK_FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes "
    "conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts "
    "resp_ip_bytes tunnel_parents"
)
ZEEK_HEADER = "#separator \\x09\n#path\tconn\n#fields\t" + ZEEK_FIELDS.replace(" ", "\t") + "\n"
EVE_HEAD = (
    '{"timestamp":"|iso|+0000","flow_id":|number|,"src_ip":"|src_ip|","src_port":|src_port|,'
    '"dest_ip":"|dst_ip|","dest_port":|dst_port|,"proto":"|PROTOCOL|",'
)
# Every other part, between bars, names a column.
LINES = {
    "zeek": "|epoch|\tC|number|\t|src_ip|\t|src_port|\t|dst_ip|\t|dst_port|\t|protocol|\t-"
    "\t|duration|\t|src_bytes|\t|dst_bytes|\t|state|\tT\tF\t0\tShADadFf\t|src_packets|\t|src_ip_bytes|"
    "\t|dst_packets|\t|dst_ip_bytes|\t-\n",
    "zeek-json": '{"ts":|epoch|,"uid":"C|number|","id.orig_h":"|src_ip|","id.orig_p":|src_port|,'
    '"id.resp_h":"|dst_ip|","id.resp_p":|dst_port|,"proto":"|protocol|","duration":|duration|,'
    '"orig_bytes":|src_bytes|,"resp_bytes":|dst_bytes|,"conn_state":"|state|","local_orig":true,'
    '"local_resp":false,"missed_bytes":0,"history":"ShADadFf","orig_pkts":|src_packets|,'
    '"orig_ip_bytes":|src_ip_bytes|,"resp_pkts":|dst_packets|,"resp_ip_bytes":|dst_ip_bytes|}\n',
    "fortigate": 'date=|date| time=|time| devname="FG100D" eventtime=|end_ns| logid="0000000013" '
    'type="traffic" subtype="forward" level="notice" vd="root" srcip=|src_ip| srcport=|src_port| '
    'srcintf="port1" dstip=|dst_ip| dstport=|dst_port| dstintf="port2" sessionid=|number| '
    'proto=|protocol_number| action="close" policyid=1 trandisp="noop" duration=|seconds| '
    "sentbyte=|src_ip_bytes| rcvdbyte=|dst_ip_bytes| sentpkt=|src_packets| rcvdpkt=|dst_packets|\n",
    "eve": EVE_HEAD + '"event_type":"flow","flow":{"pkts_toserver":|src_packets|,'
    '"pkts_toclient":|dst_packets|,"bytes_toserver":|src_ip_bytes|,"bytes_toclient":|dst_ip_bytes|,'
    '"start":"|iso|+0000","end":"|iso|+0000","age":0,"state":"closed","alerted":false}}\n'
    + EVE_HEAD
    + '"event_type":"tls","tls":{"sni":"host|dst_port|.example.org","version":"TLS 1.3"}}\n',
    "ufw": "|iso|+00:00 gw kernel: [35400.250000] [UFW ALLOW] IN=eth1 OUT=eth0 SRC=|src_ip| "
    "DST=|dst_ip| LEN=60 TOS=0x00 PREC=0x00 TTL=62 ID=9613 DF PROTO=|PROTOCOL| SPT=|src_port| "
    "DPT=|dst_port| WINDOW=64240 RES=0x00 SYN URGP=0\n",
    "words": '"|words|",|src_ip|,|src_port|,|dst_ip|,|dst_port|,|protocol|,|state|,|duration|,'
    "|src_packets|,|dst_packets|,|src_bytes|,|dst_bytes|\n",
}
HEADERS = {
    "zeek": ZEEK_HEADER,
    "words": "start,src_ip,src_port,dst_ip,dst_port,protocol,state,duration,src_packets,"
    "dst_packets,src_bytes,dst_bytes\n",
}


@cache
def office_day():
    """The flows that a day's desktops began, all moved to one date."""
    days = []
    for path in sorted(Path(data_folder(), "traffic/train").glob("*.conn.log.gz")):
        flows = nadscan.read_flows(path).query("protocol in ('tcp', 'udp')")
        flows = flows[flows["src_ip"].map(flows["src_ip"].value_counts()) > len(flows) / 20]
        days.append(flows.assign(start=flows["start"] - flows["start"].min() + START))
    return pd.concat(days).dropna(subset="state").fillna(0)


def offices(rows):
    """Repeat that day for further offices, whose hosts have other addresses."""
    day = office_day()
    flows = day.iloc[np.arange(rows) % len(day)].reset_index(drop=True)
    copies, hosts = np.arange(rows) // len(day), pd.factorize(flows["src_ip"])[0]
    flows["src_ip"] = addresses((10 << 24) + (copies << 8) + hosts + 1)
    flows["start"] += pd.to_timedelta(copies * 7.1, "s")
    return flows.sort_values("start")


def campus(rows_per_s, seconds):
    """Cut that day into periods of `seconds`, and run them all at once, each on other hosts."""
    day = office_day()
    rows, hosts = np.arange(rows_per_s * seconds), pd.factorize(day["src_ip"])[0]
    copies, rows = divmod(rows, len(day))
    periods, offsets_s = divmod((day["start"] - START).dt.total_seconds().to_numpy()[rows], seconds)
    numbers = pd.factorize((copies * 10**5 + periods.astype(int)) * 256 + hosts[rows])[0]
    flows = day.iloc[rows].reset_index(drop=True)
    flows["src_ip"], flows["duration"] = (
        addresses((10 << 24) + numbers),
        flows["duration"].clip(0, 60),
    )
    flows["start"] = START + pd.to_timedelta((offsets_s + copies * 7.1) % seconds, "s")
    return flows.sort_values("start")


def scanners(rows, count):
    """Each of `count` simulated scanners tries some ports of one host, within a day."""
    rng, sources = np.random.default_rng(0), np.arange(rows) % count
    offsets_s = sources * 86_400 / count + rng.random(rows) * 10
    probes = {"protocol": "tcp", "state": "REJ", "duration": 0.0, "src_bytes": 0, "dst_bytes": 0}
    return pd.DataFrame(
        {
            "start": START + pd.to_timedelta(offsets_s, "s"),
            "src_ip": addresses((11 << 24) + sources * 4099),
            "src_port": rng.integers(32768, 61000, rows),
            "dst_ip": "192.0.2.80",
            "dst_port": rng.integers(1, 10_000, rows),
            "src_packets": 1,
            "dst_packets": 1,
            **probes,
        }
    ).sort_values("start")


def beacons(rows, count):
    """Each of `count` simulated hosts calls its own server every ten minutes or so, for a week."""
    flows, hosts = scanners(rows, count).sort_index(), np.arange(rows) % count
    offsets_s = (np.arange(rows) // count + np.random.default_rng(0).random(rows) / 5) * 600
    sizes = {"src_bytes": 420, "dst_bytes": 180, "src_packets": 6, "dst_packets": 6}
    return flows.assign(
        start=START + pd.to_timedelta(offsets_s + hosts, "s"),
        src_ip=addresses((10 << 24) + hosts + 1),
        dst_ip=addresses((13 << 24) + hosts * 999),
        dst_port=443,
        state="SF",
        **sizes,
    ).sort_values("start")


def addresses(numbers):
    octets = (
        pa.array(np.asarray(numbers) >> shift & 255).cast("string") for shift in (24, 16, 8, 0)
    )
    return pc.binary_join_element_wise(*octets, ".").to_pandas()


def as_lines(flows, form):
    starts = pa.array(flows["start"].dt.tz_localize(None).dt.floor("us"), pa.timestamp("us"))
    whole_seconds = starts.cast("timestamp[s]", safe=False)
    derived = {
        "number": lambda: flows.index,
        "epoch": lambda: starts.cast("int64").to_numpy() / 1e6,
        "end_ns": lambda: (
            (starts.cast("int64").to_numpy() + flows["duration"].astype(int) * 10**6) * 1000
        ),
        "iso": lambda: pc.strftime(starts, "%Y-%m-%dT%H:%M:%S"),
        "date": lambda: pc.strftime(whole_seconds, "%Y-%m-%d"),
        "time": lambda: pc.strftime(whole_seconds, "%H:%M:%S"),
        "words": lambda: pc.strftime(whole_seconds, "%B %d, %Y %I:%M:%S %p"),
        "seconds": lambda: flows["duration"].astype(int),
        "PROTOCOL": lambda: flows["protocol"].str.upper(),
        "protocol_number": lambda: np.where(flows["protocol"] == "tcp", 6, 17),
        "src_ip_bytes": lambda: flows["src_bytes"] + 40 * flows["src_packets"],
        "dst_ip_bytes": lambda: flows["dst_bytes"] + 40 * flows["dst_packets"],
    }

    def column(name):
        values = derived[name]() if name in derived else flows[name]
        return pa.chunked_array(
            [values] if isinstance(values, pa.Array) else [pa.array(np.asarray(values))]
        ).cast("string")

    parts = (column(part) if n % 2 else part for n, part in enumerate(LINES[form].split("|")))
    return "".join(pc.binary_join_element_wise(*parts, "").to_pylist())


def write_log(path, flows, form="zeek"):
    with path.open("w") as file:
        file.write(HEADERS.get(form, ""))
        for first in range(0, len(flows), 100_000):
            file.write(as_lines(flows.iloc[first : first + 100_000], form))


def write_many_logs(folder, flows, count):
    folder.mkdir()
    lines = as_lines(flows, "zeek").splitlines(keepends=True)
    for number, part in enumerate(np.array_split(np.array(lines, object), count)):
        (folder / f"conn.{number:05}.log").write_text(ZEEK_HEADER + "".join(part))


def write_zip(path, folder):
    prepare(folder.name, folder.parent)
    Path(shutil.make_archive(path, "zip", folder)).rename(path)


def copy_real_logs(folder):
    folder.mkdir()
    for pattern in (
        "networks/train/campus*/**/*.gz",
        "wild/train/ctu13*",
        "traffic/train/*.log.gz",
    ):
        for number, path in enumerate(sorted(Path(data_folder()).glob(pattern))):
            shutil.copy(path, folder / f"{number}-{path.name}")


def write_gateway(path, copies):
    """Repeat the university gateway's 16 minutes, each time for another /16 of clients."""
    source = Path(data_folder(), "wild/train/ctu13-s11_gateway_2011.binetflow.gz")
    header, _, rows = gzip.decompress(source.read_bytes()).decode().partition("\n")
    with path.open("w") as file:
        file.write(header + "\n")
        for copy in range(copies):
            file.write(
                rows.replace("147.32.", f"10.{copy}.").replace(
                    "2011/08/18", f"2011/08/{copy + 1:02}"
                )
            )


def write_capture(path, packets):
    """Repeat the web recordings at their full length, with other addresses at both ends."""
    records = []
    for source in sorted(Path(data_folder(), "traffic/train").glob("web_*.pcap.gz")):
        data, at = gzip.decompress(source.read_bytes()), 24
        first_s = struct.unpack_from("<I", data, at)[0]
        while at < len(data) and data[:4] + data[20:24] == PCAP_HEADER[:4] + PCAP_HEADER[20:]:
            seconds, us, size, wire = struct.unpack_from("<4I", data, at)
            frame, at = data[at + 16 : at + 16 + size].ljust(wire, b"\0"), at + 16 + size
            if frame[12:14] == b"\x08\x00" and 0 <= seconds - first_s < 600:
                records.append((seconds - first_s, us, frame))
    records.sort(key=lambda record: record[:2])
    parts = [struct.pack("<4I", s, us, len(frame), len(frame)) + frame for s, us, frame in records]
    offsets = np.cumsum([0, *map(len, parts)])
    original, starts = np.frombuffer(b"".join(parts), np.uint8), offsets[:-1]
    with path.open("wb") as file:
        file.write(PCAP_HEADER)
        for copy, first in enumerate(range(0, packets, len(parts))):
            data = original.copy()
            seconds = (
                np.array([s for s, _, _ in records], "<u4") + int(START.timestamp()) + 600 * copy
            )
            data[starts[:, None] + np.arange(4)] = seconds.view(np.uint8).reshape(-1, 4)
            for third_octet in (16 + 28, 16 + 32):
                data[starts + third_octet] ^= copy % 256
            file.write(data[: offsets[min(len(parts), packets - first)]])


SYN = np.dtype(
    [
        *[("s", "<u4"), ("us", "<u4"), ("sizes", "<u4", 2), ("link", "S12"), ("type", ">u2")],
        *[("ip", ">u2", 6), ("source", ">u4"), ("target", ">u4"), ("from", ">u2"), ("to", ">u2")],
        *[("sequence", ">u4", 2), ("tcp", ">u2", 4)],
    ]
)


def write_flood(path, sources):
    """Simulate 50,000 SYNs a second from distinct sources, with a port scan hidden among them."""
    rng, indices, packets = np.random.default_rng(0), np.arange(sources), np.zeros(sources, SYN)
    packets["s"], packets["us"] = divmod(int(START.timestamp()) * 10**6 + indices * 20, 10**6)
    packets["sizes"], packets["type"], packets["tcp"] = 54, 0x800, (0x5002, 512, 0, 0)
    packets["ip"], packets["to"], packets["target"] = (0x4500, 40, 0, 0, 0x4006, 0), 443, 0xC0000250
    packets["source"] = (11 << 24) + indices * 1_000_003 % (1 << 30)
    packets["from"] = rng.integers(1024, 65536, sources)
    probes = np.linspace(0, sources - 1, 1000).astype(int)
    packets["source"][probes], packets["target"][probes] = 0xC6336442, 0xC0000251
    packets["to"][probes] = 1 + rng.permutation(1000)
    with path.open("wb") as file:
        file.write(PCAP_HEADER)
        packets.tofile(file)


ROWS = 500_000
WRITERS = {
    "zeek-5m": lambda path: write_log(path, offices(10 * ROWS)),
    **{form: lambda path, form=form: write_log(path, offices(ROWS), form) for form in LINES},
    "many-files": lambda path: write_many_logs(path, offices(ROWS), 4000),
    "zip": lambda path: write_zip(path, path.with_name("many-files")),
    "real": copy_real_logs,
    "live": lambda path: write_log(path, campus(20_000, 600)),
    "scanners": lambda path: write_log(path, scanners(ROWS, 10_000)),
    "beacons": lambda path: write_log(path, beacons(ROWS, 500)),
    "gateway": lambda path: write_gateway(path, 5),
    "packets-2m": lambda path: write_capture(path, 2_000_000),
    "packets-20m": lambda path: write_capture(path, 20_000_000),
    "flood": lambda path: write_flood(path, 10_000_000),
}


def prepare(name, folder):
    """Write the input, unless an earlier run has."""
    if not (path := Path(folder, name)).exists():
        WRITERS[name](partial := Path(folder, f"{name}.{os.getpid()}"))
        partial.rename(path)
