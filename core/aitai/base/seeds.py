"""Seeds that are independent of each other and the same in every process."""

import hashlib
import json


def derive_seed(*parts: str | int) -> int:
    """A 63-bit seed for one purpose. It is a hash, so it doesn't reveal the seed it came from."""
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1
