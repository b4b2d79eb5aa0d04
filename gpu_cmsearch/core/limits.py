"""Sizes past which input is refused. docs/reference.md states them."""

MAX_PROTEINS = 20_000_000
MAX_SEQUENCE_LENGTH = 100_000
MAX_LINE_BYTES = 1 << 20
MAX_FEATURES = 16_384
