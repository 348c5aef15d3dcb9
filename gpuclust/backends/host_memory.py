"""How much more memory this process can take."""

from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def free_host_bytes() -> int:
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # not in a container, or its limit reads "max"
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)
