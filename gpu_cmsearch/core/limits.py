"""Sizes past which input is refused or cut. docs/reference.md states them."""

MAX_PROTEINS = 20_000_000
MAX_PAGE_QUERIES = 100_000
MAX_SEQUENCE_LENGTH = 100_000
MAX_ALIGNMENT_ROWS = 2_000_000
MAX_ALIGNMENT_CELLS = 1_000_000_000
MAX_PAIRED, MAX_COMPARED_COLUMNS = 50_000, 10_000  # Where every pair is aligned in full.
MAX_ID_LENGTH = 1_000
MAX_DESCRIPTION_LENGTH = 1_000
MAX_LINE_BYTES = 1 << 20
MAX_FEATURES = 16_384
_MAX_ECHO = 80


def brief(text: str) -> str:
    """Cut a user's text to a length that a message can repeat."""
    return text if len(text) <= _MAX_ECHO else text[: _MAX_ECHO - 3] + "..."


def one_line(text: str) -> str:
    """Make from any text a description: printable, with single spaces, and not too long."""
    text = text[: 2 * MAX_DESCRIPTION_LENGTH]
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(text.split())[:MAX_DESCRIPTION_LENGTH].rstrip()
