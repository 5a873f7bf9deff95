"""A made-up shop's orders, as such a table really comes: with IDs, remarks, prices and gaps."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from evo_core.io.cells import Origin

OPENINGS = (
    "Ordered for a friend",
    "Second time here",
    "Saw it in the paper",
    "Needed it by Friday",
    "A gift",
)
DOUBTS = {
    "not sure about the size": 1.6,
    "the colour may be wrong": 1.0,
    "please ring the bell": 0.0,
    "leave it with a neighbour": 0.0,
    "the same as last time": -1.2,
    "sure about the size": -1.6,
}
ROWS_PER_PRODUCT = 25


def orders(count: int, rng: Generator) -> pd.DataFrame:
    """Whether an order comes back depends on its product, its remark and its price for each kilogram."""
    products = rng.integers(count // ROWS_PER_PRODUCT + 1, size=count)
    kilograms = rng.lognormal(0, 0.8, count).round(2) + 0.1
    prices = kilograms * rng.lognormal(3, 0.4, count)
    doubts = rng.choice(list(DOUBTS), count)
    days = rng.integers(1, 29, count)
    remarks = [
        f"{a}, {b}. Home from day {c}."
        for a, b, c in zip(rng.choice(OPENINGS, count), doubts, days, strict=True)
    ]
    odds = rng.normal(0, 1.2, count)[products] + 3 * (np.log(prices / kilograms) - 3) - 1
    odds += [DOUBTS[doubt] for doubt in doubts]
    table = {
        "product": [f"P{number:05d}" for number in products],
        "channel": rng.choice(["web", "phone", "shop"], count),
        "price": [f"${price:.2f}" for price in prices],
        "kilograms": kilograms.round(2),
        "age": np.where(rng.random(count) < 0.1, np.nan, rng.integers(18, 80, count)),
        "remark": remarks,
        "returned": np.where(rng.random(count) < expit(odds), "yes", "no"),
    }
    return Origin(targets=("returned",)).stamp(pd.DataFrame(table))
