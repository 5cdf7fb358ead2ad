"""Name the steps of an intrusion that a flow's protocol facts can show."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import partial

import numpy as np

from nadscan.core import facts
from nadscan.core.columns import by_column
from nadscan.core.facts import has_all, has_any
from nadscan.core.flow import END_OF_TIME_US, Array, Flows, Mask, is_among
from nadscan.core.ports import FTP_PORT, MAIL_SENDING_PORTS, WINRM_PORTS


class Step(StrEnum):
    DOWNLOAD = "fetched a program"
    POST = "posted data"
    SELF_SIGNED = "used TLS with a self-signed certificate"
    UNKNOWN_PROTOCOL = "spoke an unknown protocol"
    SHELL = "served a shell"
    MAIL = "sent mail"
    FTP = "uploaded by FTP"
    MINING = "logged in to a mining pool"
    ADMIN_SHARE = "opened an administrative share"
    PROGRAM_COPY = "copied a program"
    SERVICE = "set up or started a service"
    TASK = "scheduled a task"
    WMI = "ran a method by WMI or DCOM"
    REGISTRY = "opened the registry"
    WINRM = "used WinRM"
    REPLICATION = "copied Active Directory"


def _is_to(flows: Flows, *ports: int) -> Mask:
    return is_among(flows["dst_port"], ports)


TESTS: Mapping[Step, Callable[[Flows], Mask]] = {
    Step.DOWNLOAD: facts.is_program_download,
    Step.POST: lambda f: has_all(f, facts.POST, facts.OCSP) & ~_is_to(f, *WINRM_PORTS),
    Step.SELF_SIGNED: lambda f: has_any(f, facts.SELF_SIGNED) & ~_is_to(f, *WINRM_PORTS),
    Step.UNKNOWN_PROTOCOL: lambda f: facts.is_unknown_protocol(f) & ~TESTS[Step.SHELL](f),
    Step.SHELL: lambda f: facts.is_shell(f) | facts.is_bind_shell(f),
    Step.MAIL: lambda f: has_any(f, facts.SENT | facts.TLS) & _is_to(f, *MAIL_SENDING_PORTS),
    Step.FTP: lambda f: has_any(f, facts.SENT) & _is_to(f, FTP_PORT),
    Step.MINING: partial(has_any, wanted=facts.MINING),
    Step.ADMIN_SHARE: partial(has_any, wanted=facts.ADMIN_SHARE),
    Step.PROGRAM_COPY: partial(has_all, wanted=facts.ADMIN_SHARE | facts.PROGRAM_COPY),
    Step.SERVICE: partial(has_all, wanted=facts.SERVICES | facts.SERVICE_CALL),
    Step.TASK: partial(has_all, wanted=facts.TASKS | facts.TASK_CALL),
    Step.WMI: lambda f: has_all(f, facts.WMI | facts.METHOD_CALL) | has_any(f, facts.DCOM),
    Step.REGISTRY: partial(has_any, wanted=facts.REGISTRY),
    Step.WINRM: lambda f: _is_to(f, *WINRM_PORTS) & ~has_any(f, facts.SUBSCRIPTION),
    Step.REPLICATION: partial(has_all, wanted=facts.DIRECTORY | facts.REPLICATION_CALL),
}


def first_steps(flows: Flows, firsts: Array) -> list[dict[Step, int]]:
    """Give each run of flows, known by its first row, the time at which it first took each step."""
    found, flows = [dict[Step, int]() for _ in firsts], by_column(flows)
    tests = TESTS if flows["facts"].any() else {Step.WINRM: TESTS[Step.WINRM]}
    for step, test in tests.items():
        if (is_taken := test(flows)).any():
            starts_us = np.where(is_taken, flows["start_us"], END_OF_TIME_US)
            times_us = np.minimum.reduceat(starts_us, firsts)
            for run in np.flatnonzero(times_us < END_OF_TIME_US).tolist():
                found[run][step] = int(times_us[run])
    return found


def in_order(steps: Mapping[Step, int]) -> list[Step]:
    return sorted(filter(steps.__contains__, Step), key=steps.__getitem__)
