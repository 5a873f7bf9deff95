"""The paper's training: one gradient step per example, taken by every network of a stack at once.

Arrays here have the network on the *last* axis, so each NumPy loop runs across networks and every sum
adds its terms in order. A padded term adds an exact zero, so no network's bits depend on its neighbours.
"""

from dataclasses import replace

import numpy as np

from evo_core.nn.activations import sigmoid
from evo_core.nn.stack import Networks, chosen_units
from evo_core.types import Floats, Indices, Mask

LANES = 8  # stacks are padded to a multiple of this, since NumPy orders a sum differently for a stack of one


def train_online(networks: Networks, rows: Floats, order: Indices, rates: Floats) -> Networks:
    """Present `rows[order]` one by one. `rows` is (rows, units) with NaN for unknown; `rates` is alpha."""
    lanes = np.resize(np.arange(len(networks)), -(-len(networks) // LANES) * LANES)
    stack = _Lanes(networks[lanes], rates[lanes])
    for start in range(0, len(order), 1024):
        stack.learn(rows[order[start : start + 1024]])
    return stack.unpack()[: len(networks)]


class _Lanes:
    """Networks that hold weights for their own inputs and outputs only, so none are spent on masks."""

    def __init__(self, networks: Networks, rates: Floats) -> None:
        self.networks = networks
        count, units, _ = networks.weights.shape
        dtype = networks.weights.dtype
        self.rates = rates.astype(dtype)
        # An example is followed by a 0, which padding reads, and a 1, which the hidden biases read.
        zero, one = units, units + 1
        self.inputs = _own_units(networks.is_input, zero)  # (inputs, networks)
        self.outputs = _own_units(networks.is_output, zero)  # (outputs, networks)
        self.sources = np.vstack([np.full(count, one), self.inputs, self.outputs])

        lane = np.arange(count)
        weights = np.pad(networks.weights, ((0, 0), (0, 1), (0, 0)))
        output_bias = np.pad(networks.output_bias, ((0, 0), (0, 1)))
        w_ih = [networks.hidden_bias.T[None], weights[lane, self.inputs].transpose(0, 2, 1)]
        w_ho = [output_bias[lane, self.outputs][None], weights[lane, self.outputs].transpose(2, 0, 1)]
        self.w_ih = np.ascontiguousarray(np.concatenate(w_ih))  # (1 + inputs, hidden, networks)
        self.w_ho = np.ascontiguousarray(np.concatenate(w_ho))  # (1 + hidden, outputs, networks)
        self.mean = np.ascontiguousarray(np.pad(networks.mean, ((0, 0), (0, 2))).T)  # (units + 2, networks)

    def learn(self, examples: Floats) -> None:
        w_ih, w_ho, mean, rates = self.w_ih, self.w_ho, self.mean, self.rates
        dtype, count = w_ih.dtype, len(rates)
        examples = np.hstack([examples, np.tile([0, 1], (len(examples), 1))], dtype=dtype)
        missing = np.isnan(examples)[:, :, None]
        has_missing = bool(missing.any())

        values = np.empty(self.sources.shape, dtype)
        x, error = values[: len(w_ih)], values[len(w_ih) :]
        biased_h = np.ones((len(w_ho), count), dtype)
        h, w_back = biased_h[1:], w_ho[1:]
        slope, delta, output = np.empty_like(h), np.empty_like(h), np.empty_like(error)
        change_ih, change_ho = np.empty_like(w_ih), np.empty_like(w_ho)
        x_column, h_column = x[:, None], biased_h[:, None]
        filled, unit_rates = np.empty_like(mean), np.tile(rates, (len(mean), 1))
        output_rates = np.tile(rates, (len(error), 1))
        own_cells = self.sources * count + np.arange(count)

        for example, unknown in zip(examples, missing, strict=True):
            if has_missing:
                filled[:] = example[:, None]
                np.copyto(filled, mean, where=unknown)
                filled.take(own_cells, out=values, mode="wrap")
                filled -= mean
                filled *= unit_rates
                mean += filled  # m += alpha (value - m)
            else:
                example.take(self.sources, out=values, mode="wrap")
            np.einsum("ihn,in->hn", w_ih, x, out=h)
            sigmoid(h, slope)
            np.einsum("hon,hn->on", w_ho, biased_h, out=output)
            error -= output
            error *= output_rates  # alpha (Y - O)
            np.einsum("hon,on->hn", w_back, error, out=delta)
            delta *= slope
            w_ho += np.multiply(h_column, error, change_ho)
            w_ih += np.multiply(x_column, delta, change_ih)
        if not has_missing:
            self._advance_mean(examples)

    def _advance_mean(self, examples: Floats) -> None:
        """The running mean after n complete examples: (1 - alpha)^n m + sum_k alpha (1 - alpha)^k value_k."""
        fading = np.vander(1 - self.rates, len(examples) + 1, increasing=True).T.astype(self.rates.dtype, "C")
        fading[np.abs(fading) < 1e-25] = 0  # denormal numbers are slow
        self.mean *= fading[-1]
        self.mean += np.einsum("ku,kn->un", examples[::-1], fading[:-1] * self.rates)

    def unpack(self) -> Networks:
        count, units, width = self.networks.weights.shape
        lane = np.arange(count)
        weights = np.zeros((count, units + 1, width), self.w_ih.dtype)
        output_bias = np.zeros((count, units + 1), self.w_ih.dtype)
        weights[lane, self.inputs] = self.w_ih[1:].transpose(0, 2, 1)
        weights[lane, self.outputs] = self.w_ho[1:].transpose(1, 2, 0)
        output_bias[lane, self.outputs] = self.w_ho[0]
        return replace(
            self.networks,
            weights=weights[:, :units],
            hidden_bias=self.w_ih[0].T,
            output_bias=output_bias[:, :units],
            mean=self.mean[:units].T,
        )


def _own_units(mask: Mask, padding: int) -> Indices:
    units, real = chosen_units(mask, int(mask.sum(axis=1).max()))
    return np.ascontiguousarray(np.where(real, units, padding).T)
