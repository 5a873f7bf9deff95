"""What must match between two processes for their arithmetic to agree bit for bit."""

import platform
from functools import cache
from pathlib import Path

import numpy as np


@cache
def describe_machine() -> str:
    return f"NumPy {np.__version__} on {_cpu_model() or platform.machine()}"


def _cpu_model() -> str | None:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            return next((line.partition(":")[2].strip() for line in lines if "model name" in line), None)
    except OSError:
        return None
