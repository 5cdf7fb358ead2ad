import socket

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from nadscan.inputs.logs.fields.number_parsing import NOT_IPV4, parse_ipv4

octets = st.sampled_from(
    ["0", "7", "10", "255"] * 4 + ["", "00", "07", "256", "1000", "/", ":", "٣"]
)
texts = st.none() | st.lists(octets, min_size=3, max_size=5).map(".".join)


def parse_with_inet_pton(text):
    try:
        return int.from_bytes(socket.inet_pton(socket.AF_INET, text or ""))
    except OSError:
        return NOT_IPV4


@given(st.lists(texts, min_size=20))
def test_parse_ipv4_agrees_with_inet_pton(texts):
    column = pa.array(["a", *texts], pa.string())[1:]
    assert parse_ipv4(column).tolist() == list(map(parse_with_inet_pton, texts))
