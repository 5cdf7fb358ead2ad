"""Failures whose text is written for the person who ran the command."""


class NadscanError(Exception):
    """Reported as one message, with no traceback."""


class InputError(NadscanError):
    """An input cannot be read, or not past some point. The caller adds the input's name."""


class OtherLogError(InputError):
    """A log such as Zeek's dns.log, which is expected beside the flows in a folder."""

    def __init__(self) -> None:
        super().__init__(
            "a log of something other than flows. They are in Zeek's conn log, "
            "Suricata's flow events and a firewall's traffic log"
        )


class InputWarning(UserWarning):
    """A part of the input could not be read, and the result is that of the rest."""


class Stopped(Exception):
    """A live input was told to stop, which may be in the middle of a record."""


class ModelError(NadscanError):
    """A model cannot be found, loaded or trained."""


class UsageError(NadscanError):
    """An option, or a file of settings, asks for something that cannot be done."""


class ClusterError(NadscanError):
    """A Dask cluster cannot be reached or used."""


class ScratchError(NadscanError):
    """The folder for what does not fit in memory cannot be used. Takes it, and the cause."""

    def __str__(self) -> str:
        folder, cause = self.args
        return f"cannot keep working files in {folder}: {cause}. Name another with --scratch"
