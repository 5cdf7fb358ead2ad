"""Write exported indicators, without the likely decoys, as a plain list or as STIX."""

from collections.abc import Sequence

from nadscan.outputs.exported import Exported
from nadscan.outputs.formats.stix import stix_bundle
from nadscan.outputs.options import Format


def render_indicators(found: Sequence[Exported], form: Format) -> str:
    kept = [one for one in found if not one.may_be_decoy]
    return stix_bundle(kept) if form is Format.STIX else "".join(f"{one.value}\n" for one in kept)
