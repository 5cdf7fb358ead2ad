"""Find data that leaves by mail, by FTP or in a large upload."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nadscan.core import facts
from nadscan.core.facts import has_all, has_any
from nadscan.core.flow import SECOND_US, Flows, Mask, Zone, ends_us, is_among
from nadscan.core.ports import FTP_PORT, MAIL_READING_PORTS, MAIL_SENDING_PORTS, is_odd_port
from nadscan.core.protocols import TCP
from nadscan.detectors import messages
from nadscan.detectors.classes import INTRUSION
from nadscan.detectors.messages import MIN_REVIEWED_POINTS
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Sample
from nadscan.incidents import techniques

EXFILTRATION = replace(INTRUSION, name="exfiltration", technique=techniques.of_exfiltration)

_SUBMISSION_PORT = 587  # RFC 8314
_MIN_MAIL_BYTES, _MIN_BULK_BYTES, _MIN_BULK_RATIO = 500, 500_000, 5


def is_upload(flows: Flows) -> Mask:
    is_mail = is_among(flows["dst_port"], MAIL_SENDING_PORTS)
    is_mail &= flows["src_bytes"] > _MIN_MAIL_BYTES
    found = is_mail | has_all(flows, facts.SENT | facts.LOGIN) | _is_bulk(flows)
    return np.asarray(found & (flows["protocol"] == TCP) & (flows["dst_zone"] != Zone.INSIDE))


def _is_bulk(flows: Flows) -> Mask:
    least = np.maximum(_MIN_BULK_BYTES, _MIN_BULK_RATIO * flows["dst_bytes"])
    return np.asarray(flows["src_bytes"] > least)


def by_server(sample: Sample) -> Iterator[Assessment]:
    if not (sample := messages.with_sites_of(sample, is_upload(sample.flows))):
        return
    flows, pair = sample.flows, sample.by("src", "server")
    uploads, ports = pair.where(is_upload(flows)), flows["dst_port"]
    is_mail = uploads.any(is_among(ports, MAIL_SENDING_PORTS))
    reads_mail = sample.by("src", "site").any(is_among(ports, MAIL_READING_PORTS))
    is_clear = uploads.any(has_all(flows, facts.LOGIN, facts.TLS) & (ports == _SUBMISSION_PORT))
    is_ftp = uploads.any(ports == FTP_PORT)
    megabytes = uploads.where(_is_bulk(flows)).sum(flows["src_bytes"]) / 1e6
    days = (uploads.max(ends_us(flows)) - uploads.min(flows["start_us"])) / SECOND_US / 86_400
    signs = [
        Sign("mail", is_mail, "it sends mail straight to an outside server"),
        Sign("ftp", is_ftp, "it uploads by FTP"),
        Sign("login", uploads.any(has_any(flows, facts.LOGIN)), "it logs in without encryption"),
        Sign("clear_submission", is_clear, "it uses port 587 without TLS, unlike a mail client"),
        Sign("volume", megabytes, "the host has sent {:,.0f} MB, far more than it got"),
        Sign("nameless", uploads.any(messages.is_known_nameless(flows)), "the server has no name"),
        Sign("odd_port", uploads.any(is_odd_port(ports)) & ~is_ftp, "the port is unusual"),
        Sign("mail_client", is_mail & reads_mail, "it reads its mail there too"),
        Sign("backup", days, "it uploads there day after day, as a backup or a camera does"),
    ]
    signs += [*messages.signs_of_messages(pair), *messages.signs_of_vendors(pair)]
    yield Assessment("upload", uploads, signs, [EXFILTRATION], min_points=MIN_REVIEWED_POINTS)
