"""Read the names in a log's rows on DNS, TLS and HTTP."""

import numpy as np
import pyarrow.compute as pc

from nadscan.core.flow import Flows, Mask
from nadscan.core.hashes import combine_hashes
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.names.sightings import (
    ANSWER,
    DATA_QUESTION,
    DATA_TYPES,
    QUESTION,
    SERVER_NAME,
    Sightings,
)

NAME_ROLES = ("question", "server_name")

_DATA_TYPES = "(query-)?(" + "|".join(f"{name}|{n}" for name, n in DATA_TYPES.items()) + ")$"


def read_names(carriers: Flows, rows: Rows, is_usable: Mask) -> Sightings:
    """`carriers` has each row's endpoints and time."""
    texts = pc.coalesce(*map(rows.text, NAME_ROLES))
    named = np.flatnonzero(is_usable & np.asarray(texts.is_valid()))
    is_data = rows.matches("question_type", _DATA_TYPES)
    kinds = np.select([~rows.is_set("question"), is_data], [SERVER_NAME, DATA_QUESTION], QUESTION)

    lists = pc.split_pattern(rows.text("answers").take(named), ",")
    cells, parents = pc.list_flatten(lists), np.asarray(pc.list_parent_indices(lists))
    is_address = np.asarray(pc.match_substring_regex(cells, r"^[\d.]+$|:"))  # Not an alias.
    answers = Rows({"ip": cells.filter(is_address)}, {}, parents[is_address])
    high, low, is_valid = answers.addresses("ip")
    answered = answers.line_numbers[is_valid]

    encoded, places = (
        texts.take(named).dictionary_encode(),
        np.append(np.arange(len(named)), answered),
    )
    return Sightings.of(
        carriers.take(named[places]),
        np.append(kinds[named], np.full(len(answered), ANSWER)),
        encoded.dictionary.to_pylist(),
        np.asarray(encoded.indices)[places],
        np.append(np.zeros(len(named), np.int64), combine_hashes(high, low)[is_valid]),
    )
