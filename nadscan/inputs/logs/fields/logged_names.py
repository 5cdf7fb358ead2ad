"""Give the rows of a resolver's or a proxy's log their names. Each row becomes a flow."""

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import Array, Flows, Mask
from nadscan.core.names import parse_name
from nadscan.inputs.logs.fields.events import DATA_TYPES, read_agents, read_leases
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.names.sightings import ANSWER, Sightings


def read_logged_names(flows: Flows, rows: Rows, times_us: Array, has_client: Mask) -> Sightings:
    """Set the flows' names in place, and return any answers and leases. The times are in UTC."""
    encoded = rows.text("name").fill_null("").dictionary_encode()
    texts, indices = encoded.dictionary.to_pylist(), np.asarray(encoded.indices)
    names = list(map(parse_name, texts))
    columns = [(one.id * bool(one.text), one.facts, one.data_size, len(one.text)) for one in names]
    flows["name"], of_name, sizes, lengths = np.array(columns, np.int64)[indices].T
    flows["name_length"] = lengths * rows.matches("question_type", "(?!PTR|SOA|SRV|SVCB|NS)")
    flows["facts"] |= of_name | facts.NAME_LOG
    flows["question_bytes"] = sizes = sizes * rows.is_set("question_type")
    flows["questions"] = sizes > 0
    flows["data_messages"] = (sizes > 0) & rows.matches("question_type", DATA_TYPES)

    high, low, is_address = rows.addresses("answer")
    answered = np.flatnonzero(is_address & has_client & (times_us >= 0))
    carriers = flows.take(answered)
    carriers["start_us"], carriers["facts"] = times_us[answered], 0
    addresses = high[answered], low[answered]
    found = Sightings.of(
        carriers, np.full(len(answered), ANSWER), texts, indices[answered], addresses
    )
    found.rows["connection"] += found.rows["name"]  # As `carriers_of` expects of such a log.
    leases, agents = (
        read_leases(rows, times_us, times_us >= 0),
        read_agents(flows, rows, has_client),
    )
    return found._replace(leases=leases, agents=agents)
