"""What is looked up only for the incidents that get reported."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from nadscan.core.flow import concat_flows
from nadscan.incidents.incident import Incident
from nadscan.inputs.zeek_uids import Uids
from nadscan.model.explain import Explainer


def explained(incidents: Sequence[Incident], explainer: Explainer) -> list[Incident]:
    reasons = explainer.reasons([one.top_index for one in incidents])
    return [replace(one, reasons=why) for one, why in zip(incidents, reasons, strict=True)]


def with_uids(incidents: Sequence[Incident], uids: Uids) -> list[Incident]:
    tops = [incident.activity.top_flows for incident in incidents]
    found = iter(uids.of(concat_flows(tops)))
    return [
        replace(one, uids=tuple(dict.fromkeys(filter(None, list(islice(found, len(top)))))))
        for one, top in zip(incidents, tops, strict=True)
    ]
