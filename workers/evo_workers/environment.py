"""Ray is configured through environment variables, and sets some itself. The caller's must survive."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def temporary_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets `variables` for the block, and afterwards undoes every change, ours or not."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def authentication() -> dict[str, str]:
    """To add to the environment. Before 2.61, Ray ignores a token unless its mode is set too."""
    has_token = os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH")
    return {"RAY_AUTH_MODE": "token"} if has_token and not os.environ.get("RAY_AUTH_MODE") else {}


def given_token() -> str | None:
    """The token that Ray's own clients would send."""
    if _is_authentication_off():
        return None
    with suppress(OSError):
        file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token")).expanduser()
        return os.environ.get("RAY_AUTH_TOKEN") or file.read_text().strip()
    return None


def token_advice(address: str) -> str:
    if _is_authentication_off():
        return (
            f"The Ray cluster at {address} needs a token, and RAY_AUTH_MODE=disabled keeps us from sending "
            "one. Set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN to the token that its head was started with."
        )
    return (
        f"The Ray cluster at {address} needs its token, and ours is missing or wrong. Set RAY_AUTH_TOKEN to "
        "the token that its head was started with or, if it has none, set RAY_AUTH_MODE=disabled."
    )


def _is_authentication_off() -> bool:
    return os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled"
