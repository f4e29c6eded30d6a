"""The hash that identifies contracts, recipes, layouts and results."""

import hashlib
import json


def digest(value: object) -> str:
    """Return 16 hex digits that depend only on a JSON-like value's content."""
    canonical = json.loads(json.dumps(value), parse_int=float)  # 2 and 2.0 are one setting
    return hashlib.sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest()[:16]
