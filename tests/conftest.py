"""What holds for all tests: their order, and a Ray that stays on loopback and out of the user's home."""

import os
import runpy
import secrets
import signal
from collections import Counter
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

# Ray reads these when it is imported.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    RAY_worker_niceness="0",  # or other tests starve a cluster's workers
    RAY_AUTH_MODE="token",
    RAY_AUTH_TOKEN=secrets.token_hex(32),
)
os.environ.pop("RAY_ADDRESS", None)
STARTUP = Path(__file__).with_name("startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))
runpy.run_path(str(STARTUP / "sitecustomize.py"))
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore Ctrl-C

LONGEST = ("test_live.py", "test_browser.py", "test_families.py", "test_sweep.py", "test_same_answer.py")


@pytest.fixture(autouse=True)
def _registered_families_and_learners_are_forgotten():
    with patch.dict("evo_core.families.registry.FAMILIES"), patch.dict("evo_core.learners.registry.LEARNERS"):
        yield


@pytest.fixture(scope="session")
def _session_ray():
    from evo_workers.ray.private import PrivateRay

    with closing(PrivateRay(2)) as private:
        yield private


@pytest.fixture
def shared_ray(_session_ray, monkeypatch):
    """Searches in this process and its children join one Ray, which is quicker than starting their own."""
    monkeypatch.setenv("RAY_ADDRESS", _session_ray.wait_for_address())
    monkeypatch.setenv("RAY_AUTH_TOKEN", _session_ray.token)
    return _session_ray.address


def pytest_collection_modifyitems(items):
    """The longest files start first, and beside those of many quick tests: too many Rays at once time out."""
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name not in LONGEST, -sizes[item.path]))
