"""What this machine's processor can do."""

import platform
from contextlib import suppress
from functools import cache
from pathlib import Path


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


@cache
def instruction_sets() -> frozenset[str]:
    """As Linux names them. Other systems do not say."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        listed = next((line for line in lines if line.startswith(("flags", "Features"))), "")
        return frozenset(listed.split()[2:])
    return frozenset()
