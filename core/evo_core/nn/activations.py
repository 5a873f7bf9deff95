"""Hidden units. Each function turns `values` into activations in place and writes their derivative."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from evo_core.types import Floats

Activation = Literal["sigmoid", "relu", "squareplus"]
AnyActivation = Literal[Activation, "silu"]
_ONE = np.ones((), np.float32)  # converting a Python number costs as much as a small addition


def sigmoid(values: Floats, slope: Floats) -> None:
    np.negative(values, values)
    np.exp(values, values)  # twice as fast as tanh; an overflow to infinity rightly gives 0
    values += _ONE
    np.reciprocal(values, values)
    np.square(values, slope)
    np.subtract(values, slope, slope)


def relu(values: Floats, slope: Floats) -> None:
    np.greater(values, 0, slope)
    values *= slope


def squareplus(values: Floats, slope: Floats) -> None:
    """x + sqrt(x² + 1): a smooth ramp that needs no exponential (Jonathan Barron, 2021), lowered by 1."""
    np.square(values, slope)
    slope += _ONE
    np.sqrt(slope, slope)
    values += slope
    np.divide(values, slope, slope)
    values -= _ONE


def silu(values: Floats, slope: Floats) -> None:
    """x sigmoid(x) (Elfwing, Uchibe and Doya, 2018). Its slope is y + sigmoid(x) (1 - y)."""
    np.negative(values, slope)
    np.exp(slope, slope)
    slope += _ONE
    np.reciprocal(slope, slope)
    values *= slope
    slope *= _ONE - values
    slope += values


ACTIVATIONS: dict[AnyActivation, Callable[[Floats, Floats], None]] = {
    "sigmoid": sigmoid,
    "relu": relu,
    "squareplus": squareplus,
    "silu": silu,
}
