"""Errors that a user can act on. The command line prints them without a traceback."""


class CmsearchError(Exception):
    """Base of every error whose message names a cause and, where there is one, the fix."""


class InputError(CmsearchError, ValueError):
    """A file, array or option is wrong or ambiguous."""


class LimitError(InputError):
    """The input is past a documented limit, or the job would not fit in memory."""


class BackendError(CmsearchError, RuntimeError):
    """The back end, or an optional package, that was asked for cannot run here."""
