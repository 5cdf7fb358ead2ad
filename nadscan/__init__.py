"""Find infected hosts and attacks in packet captures and network logs.

>>> report = nadscan.scan("capture.pcap")
>>> for incident in report.incidents:
...     print(incident.severity, incident.message)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nadscan.core.errors import InputError, InputWarning, ModelError, NadscanError, UsageError

if TYPE_CHECKING:
    from nadscan.api.batch import read_flows, scan
    from nadscan.api.evaluation import Evaluation, evaluate
    from nadscan.api.live import Watch, watch
    from nadscan.api.models import Model, load_model
    from nadscan.api.report import NoFlowsError, Report
    from nadscan.api.training import train
    from nadscan.core.listener import Listener
    from nadscan.incidents.severity import Severity
    from nadscan.outputs.alert import Alert

__version__ = "0.2.0"
__all__ = [
    "Alert",
    "Evaluation",
    "InputError",
    "InputWarning",
    "Listener",
    "Model",
    "ModelError",
    "NadscanError",
    "NoFlowsError",
    "Report",
    "Severity",
    "UsageError",
    "Watch",
    "evaluate",
    "load_model",
    "read_flows",
    "scan",
    "train",
    "watch",
]

# Names are imported on first use, so that `nadscan --help` need not wait for NumPy and Numba.
_MODULES = {
    **dict.fromkeys(("read_flows", "scan"), "api.batch"),
    **dict.fromkeys(("watch", "Watch"), "api.live"),
    **dict.fromkeys(("NoFlowsError", "Report"), "api.report"),
    **dict.fromkeys(("evaluate", "Evaluation"), "api.evaluation"),
    **dict.fromkeys(("load_model", "Model"), "api.models"),
    "train": "api.training",
    "Alert": "outputs.alert",
    "Listener": "core.listener",
    "Severity": "incidents.severity",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'nadscan' has no attribute {name!r}")
        return getattr(import_module(f"nadscan.{_MODULES[name]}"), name)
