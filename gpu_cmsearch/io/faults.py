"""What may be wrong with one file among many. The message continues "Skipped the file: ..."."""


class UnusableError(Exception):
    """The file holds no protein that can be read."""


class FormatError(UnusableError):
    """The file may hold proteins, but in a format that is not read."""


class TooLargeError(UnusableError):
    """The file is past a limit."""


class DamagedError(Exception):
    """The file held more than can be read from it now."""
