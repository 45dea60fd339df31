"""Masking passwords, tokens, keys and e-mail addresses in text, and leaving the rest readable."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import yaml

MASK = "[masked]"
REPLACEMENT = rf"\1{MASK}\2"


@cache
def patterns() -> Sequence[str]:
    """Each has two groups, which stay: what comes before the secret and what comes after it."""
    kinds = yaml.load(Path(__file__).with_name("secrets.yaml").read_bytes(), yaml.CSafeLoader)
    return [
        f"({kind.get('before', '')})(?:{kind['secret']})({kind.get('after', '')})"
        for kind in kinds.values()
    ]


@lru_cache(maxsize=4096)
def masked(text: str) -> str:
    for pattern in patterns():
        text = re.sub(pattern, REPLACEMENT, text, flags=re.ASCII)
    return text
