"""A program that asks a Ray head for the URL of its Jobs API, and prints it."""

import sys

from ray._private import ray_constants, services
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError, RayError

from evo_core.errors import UserError
from evo_workers.ray.joining import CONNECT_TIMEOUT, check_reachable


def dashboard_url(address: str) -> str:
    if address == "auto":
        address = services.canonicalize_bootstrap_address_or_die(address)
    check_reachable(address)
    found = GcsClient(address=address).internal_kv_get(
        ray_constants.DASHBOARD_ADDRESS.encode(), ray_constants.KV_NAMESPACE_DASHBOARD, CONNECT_TIMEOUT
    )
    if not found:
        raise UserError(f"The Ray cluster at {address} has no Jobs API. Its head needs ray[default].")
    return f"http://{found.decode()}"


if __name__ == "__main__":
    try:
        print(dashboard_url(sys.argv[1]))
    except AuthenticationError:
        sys.exit(f"The Ray cluster at {sys.argv[1]} needs its token. Set RAY_AUTH_TOKEN to its head's.")
    except (UserError, RayError, ConnectionError) as error:
        sys.exit(" ".join(str(error).split()))
