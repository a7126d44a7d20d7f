"""Names derived from content."""

import hashlib


def digest(*parts: str | bytes) -> str:
    """32 hex digits. Lengths are hashed too, so ("ab", "c") and ("a", "bc") differ."""
    state = hashlib.blake2b(digest_size=16)
    for part in parts:
        content = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        state.update(len(content).to_bytes(8, "big") + content)
    return state.hexdigest()
