"""Bytes to records: compression, JSON, Parquet and delimited text. Nothing here knows what a conversation is."""
