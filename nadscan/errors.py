"""Failures whose text is written for the person who ran the command."""


class NadscanError(Exception):
    """Reported as one message, with no traceback."""


class InputError(NadscanError):
    """An input cannot be read, or not past some point. The caller adds the input's name."""


class OtherZeekLogError(InputError):
    """A Zeek log such as dns.log, which is expected beside conn.log in a folder."""

    def __init__(self) -> None:
        super().__init__("one of Zeek's other logs; only its conn log holds flows")


class ModelError(NadscanError):
    """A model cannot be found, loaded or trained."""
