"""Read the records of the UNSW-NB15 data set, whose original files have no header."""

import numpy as np

from nadscan.core.flow import State
from nadscan.core.protocols import TCP
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_IP, Records
from nadscan.inputs.logs.syntax.patterns import Cells

_ADDRESS, _PORT = r"\d+\.\d+\.\d+\.\d+", r"\w+|-"
_NAMES = (
    *("srcip", "sport", "dstip", "dsport", "proto", "state", "dur", "sbytes", "dbytes"),
    *("",) * 7,
    *("Spkts", "Dpkts", *("",) * 10, "Stime", *("",) * 18, "attack_cat", "Label"),
)
_FIRST_CELLS = (_ADDRESS, _PORT, _ADDRESS, _PORT, r"[\w/-]+", "(?-i:[A-Z]{3})|no", r"[\d.]+")
_STATES = {"FIN": State.SF, "CLO": State.SF, "CON": State.S1, "REQ": State.S0, "INT": State.S0}


def _finish(records: Records, rows: Rows) -> None:
    flows = records.flows
    states = rows.mapped("state", lambda state: int(_STATES.get(state.upper(), 0)))
    is_refused = rows.matches("state", "RST") & (flows["src_packets"] + flows["dst_packets"] == 2)
    flows["state"] = np.where(is_refused, State.REJ, states) * (flows["protocol"] == TCP)
    corrections.read_icmp(flows, rows)


DIALECT = Dialect(
    name="UNSW-NB15 log",
    signature=("dsport", "sbytes"),
    lines=(Cells(_NAMES, _FIRST_CELLS),),
    own_names="src_ip dst_ip state",
    columns={
        "start": "Stime",
        "duration": "dur",
        "src_port": "sport",
        "dst_port": "dsport",
        "protocol": "proto",
        "src_packets": "Spkts",
        "dst_packets": "Dpkts",
        "src_bytes": "sbytes",
        "dst_bytes": "dbytes",
        "label": "attack_cat",
        "is_attack": "Label",
    },
    prepare=lambda rows: rows.fill("label", "normal", where=rows.matches("is_attack", "0")),
    finish=_finish,
    sizes_from=FROM_IP,
)
