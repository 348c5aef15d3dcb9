"""The limit that a user sets on the GPU memory of a job."""

import os
import re
import sys

_SIZE = re.compile(r"([0-9]+\.?[0-9]*(?:e[0-9]{1,2})?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


def memory_limit() -> int:
    """GPUCLUST_MEMORY_LIMIT in bytes."""
    text = os.environ.get("GPUCLUST_MEMORY_LIMIT", "").strip()
    if not text:
        return sys.maxsize
    if not (size := _SIZE.fullmatch(text)):
        raise ValueError(
            f"GPUCLUST_MEMORY_LIMIT must be bytes or a size such as 500MB or 4GiB, not {text!r}."
        )
    power = "kmgt".index(size[2].lower()) + 1 if size[2] else 0
    return int(float(size[1]) * (1024 if size[3] else 1000) ** power)


def in_words(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.0f} MB" if n_bytes >= 10**7 else f"{n_bytes / 1e3:,.0f} kB"
