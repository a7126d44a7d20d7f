"""What CARE refuses to read. docs/inputs.md lists the same numbers."""

MIB = 1 << 20

RECORD_BYTES = 32 * MIB
RECORD_LINES = 200_000
"""Of a transcript, or of one row of a table."""
MESSAGE_CHARACTERS = 1_000_000
CONVERSATION_MESSAGES = 100_000
"""In one record, or in a file that is one conversation."""
LABEL_CHARACTERS = 1_000
"""Of an id, a user or a tag, which are repeated in every row of the results."""
NESTING = 200
RECORD_VALUES = 2_000_000
"""A record of tiny objects takes thirty times its size in memory."""
DECOMPRESSED_BYTES = 256 * MIB
DECOMPRESSION_RATIO = 200
"""A compressed file or a Parquet row group may grow by DECOMPRESSED_BYTES, plus this many bytes for each byte read."""

RECORD_TOO_LARGE = f"the record is larger than the limit of {RECORD_BYTES // MIB} MiB"
TOO_DEEP = f"the record is nested deeper than the limit of {NESTING} levels"
