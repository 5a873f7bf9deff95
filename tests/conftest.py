"""What holds for all tests: their order, and a Ray that stays on loopback and out of the user's home."""

import os
import secrets

# Ray reads these when it is imported.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    RAY_AUTH_TOKEN=secrets.token_hex(32),
)
os.environ.pop("RAY_ADDRESS", None)

SLOWEST_FIRST = (
    "test_live",
    "test_browser",
    "test_cluster",
    "workers/",
    "reliability/",
    "service/",
    "tests/test_",
)


def pytest_collection_modifyitems(items):
    """The files that start Ray go first, so that none of them is left to run alone at the end."""

    def rank(item):
        path = item.nodeid.partition("::")[0]
        return next((at for at, part in enumerate(SLOWEST_FIRST) if part in path), len(SLOWEST_FIRST))

    items.sort(key=rank)
