"""Conversations whose rows or calls may lie anywhere in the input: cut into fragments, and put together again."""
