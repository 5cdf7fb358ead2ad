"""Load NSL-KDD (Tavallaee, Bagheri, Lu and Ghorbani, CISDA 2009), or other rows in its layout."""

import logging
from pathlib import Path

from nadscan.core.dataset_columns import KDD_COLUMNS, KDD_FROM_HEADERS
from nadscan.core.errors import InputError
from nadscan.core.table import LABEL, Category, concat_tables
from nadscan.inputs.sources import Source
from nadscan.learning.datasets.download import data_folder, download
from nadscan.learning.datasets.examples import (
    Examples,
    Request,
    classes_of,
    read_whole,
    row_fingerprints,
    with_random_hold_out,
)
from nadscan.learning.names import Dataset
from nadscan.model.model import ANOMALY, ATTACK

TRAINING_FILE, TEST_FILE = "KDDTrain+.txt", "KDDTest+.txt"
SHA256 = {
    TRAINING_FILE: "1b86d2f957b33082081bba410fe129b475efebcc13c9014c3f447c8271aadf95",
    TEST_FILE: "fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84",
}
# The publisher no longer offers the files. These copies are byte for byte the same.
MIRRORS = tuple(
    f"https://raw.githubusercontent.com/{copy}/"
    for copy in (
        "jmnwong/NSL-KDD-Dataset/9d544d0eb9b87d7e2f43ff65733bdb644631d12f",
        "HoaNP/NSL-KDD-DataSet/5d61d4a211279b2eeb6272c678e0d3935e0cd58c",
        "defcom17/NSL_KDD/27bbbdf5c5cccf9970b8b6037a0f19dc09c5a0a9",
    )
)

_FAMILIES = {
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "r2l": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop",
    "u2r": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_FAMILY_OF = {name: family for family, names in _FAMILIES.items() for name in names.split()}

_log = logging.getLogger(__name__)


def load(request: Request) -> Examples:
    name = TRAINING_FILE if request.for_training else TEST_FILE
    paths = [_file_in(path, name) for path in request.paths] or [_default_file(name)]
    loaded, sources = read_whole(request, paths)
    if len(loaded.flows):
        raise InputError("--dataset nslkdd reads KDD rows, and --data names a capture or flow log")
    for rows in loaded.feature_rows:
        if not rows.table.category(LABEL).counts():
            raise InputError(f"{rows.report.name}: its rows have no labels")
    table = concat_tables([rows.table for rows in loaded.feature_rows])
    classes, targets = classes_of(table.category(LABEL), lambda label: _FAMILY_OF.get(label, label))
    column_sets = (
        tuple(name for name in names if name in table.columns)
        for names in (KDD_COLUMNS, KDD_FROM_HEADERS)
    )
    examples = Examples(
        dataset=Dataset.NSLKDD,
        schema="kdd",
        table=table,
        column_sets=tuple(dict.fromkeys(column_sets)),
        classes=classes,
        targets=targets,
        attack_types=_attack_types(table.category(LABEL)),
        fingerprints=row_fingerprints(table, KDD_FROM_HEADERS),
        sources=sources,
    )
    return with_random_hold_out(examples, request.seed) if request.for_training else examples


def _attack_types(labels: Category) -> Category:
    """A label that names only a family, or any attack, gives no type."""
    names = [label * (label not in (*_FAMILIES, ATTACK, ANOMALY)) for label in labels.values]
    return Category.of(names, labels.codes)


def _file_in(path: str | Source, name: str) -> str | Source:
    """Resolve a folder to just the named file, so that test rows are never learnt by mistake."""
    if isinstance(path, Source) or not Path(path).is_dir():
        return path
    for folder in (Path(path), Path(path, Dataset.NSLKDD)):
        if (folder / name).exists():
            return str(folder / name)
    raise InputError(f"{path}: the folder has no {name}. To use another file, name it with --data")


def _default_file(name: str) -> str:
    target = data_folder() / Dataset.NSLKDD / name
    if not target.exists():
        _log.warning(f"downloading {name} to {target.parent}")
        if failures := download(target, SHA256[name], MIRRORS):
            raise InputError(
                f"{name} could not be downloaded ({'; '.join(failures)}). Put {TRAINING_FILE} "
                f"and {TEST_FILE} in {target.parent}, or name their folder with --data. "
                f"Copies are at {MIRRORS[0]}KDDTrain%2B.txt and {MIRRORS[0]}KDDTest%2B.txt"
            )
    return str(target)
