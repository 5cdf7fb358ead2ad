"""Exceptions whose messages are written for the user."""


class NadscanError(Exception):
    """An error that is reported as one message, with no traceback."""


class InputError(NadscanError):
    """An input cannot be read, at all or past some point. The caller adds the input's name."""


class OtherLogError(InputError):
    """The log holds no flows. Such logs, like Zeek's dns.log, are expected in a folder."""

    def __init__(self) -> None:
        super().__init__(
            "a log of something other than flows. They are in Zeek's conn log, "
            "Suricata's flow events and a firewall's traffic log"
        )


class InputWarning(UserWarning):
    """Part of the input could not be read, so the result covers only the rest."""


class Stopped(Exception):
    """A live input was stopped, possibly in the middle of a record."""


class ModelError(NadscanError):
    """A model cannot be found, loaded or trained."""


class UsageError(NadscanError):
    """An option or a settings file asks for something that cannot be done."""


class ClusterError(NadscanError):
    """A Dask cluster cannot be reached or used."""


class ScratchError(NadscanError):
    """The scratch folder cannot be used. The arguments are the folder and the cause."""

    def __str__(self) -> str:
        folder, cause = self.args
        return f"cannot keep working files in {folder}: {cause}. Name another with --scratch"
