import pytest

from nadscan.core.errors import InputError
from nadscan.learning.cost import read_cost_matrix
from tests.helpers import saved

COSTS = {"normal": {"normal": 0, "ipsweep": 1.5}, "ipsweep": {"normal": 4, "ipsweep": 0}}


@pytest.mark.parametrize(
    "content",
    [
        "truth,normal,ip-sweep\nnormal,0,1.5\nip-sweep,4,0\n",
        "ip-sweep,truth,normal,total,note\n1.5,normal,0,1.5,ok\n0,ip-sweep,4,4,\n1.5,Total,4,5.5,",
        ",Normal,IP sweep\nIP sweep,4,0\nNormal,0,1.5",
        "Our costs\n\n;IP_SWEEP;NORMAL\r\nnormal;1,5;0\r\n;;\r\nip sweep;0;4\r\nchecked; in May",
        "normal\tip-sweep\nnormal\t0\t1.5\nip-sweep\t4\t0\n".encode("utf-16"),
    ],
)
def test_a_matrix_is_read_in_any_layout_or_encoding(tmp_path, content):
    assert read_cost_matrix(str(saved(tmp_path, content))) == COSTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a cost matrix"),
        ("0,1,2\n1,0,2\n2,2,0", "not a cost matrix"),
        (",normal,dos\nnormal,0,1\ndos,2", 'the row of dos has "", not a cost'),
        (",normal,dos\nnormal,0,1\ndos,-2,0", 'the row of dos has "-2"'),
        (",normal,dos\nnormal,0,n/a\ndos,2,0", 'the row of normal has "n/a"'),
        (";normal;dos\nnormal;0;1.200\ndos;2;0", "thousands or decimals"),
        (",normal,normal\nnormal,0,1", "one row and one column"),
        (",normal,dos\nnormal,0,1\nnormal,0,2\ndos,2,0", "one row and one column"),
    ],
)
def test_an_invalid_matrix_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_cost_matrix(str(saved(tmp_path, content)))
