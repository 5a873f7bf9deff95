"""What holds for all tests: their order, and a Ray that stays on loopback and out of the user's home."""

import os
import secrets
from collections import Counter

# Ray reads these when it is imported.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    RAY_AUTH_TOKEN=secrets.token_hex(32),
)
os.environ.pop("RAY_ADDRESS", None)

LONGEST = ("test_live.py", "test_browser.py")


def pytest_collection_modifyitems(items):
    """The longest files start first, and beside those of many quick tests: too many Rays at once time out."""
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name not in LONGEST, -sizes[item.path]))
