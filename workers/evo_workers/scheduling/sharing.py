"""Dividing a cluster's CPUs between drivers."""

from collections.abc import Sequence


def fair_shares(cpus: int, wishes: Sequence[int]) -> list[int]:
    """Equal shares, but none above its wish. What does not divide evenly goes to the earliest."""
    shares = [0] * len(wishes)
    while cpus and (hungry := [k for k, wish in enumerate(wishes) if shares[k] < wish][:cpus]):
        for k in hungry:
            shares[k] += 1
        cpus -= len(hungry)
    return shares
