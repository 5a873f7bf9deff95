"""The paper's forward-backward inference, for all networks and all rows at once.

Unknown inputs move downhill on the error of the feature outputs. With c = W_ho (Y - b_o) and
G = W_ho W_ho^T over those outputs, the error reaches the hidden layer as c - G H, so the cost of a
step does not depend on how many outputs or known inputs there are.
"""

import numpy as np

from evo_core.nn.activations import sigmoid
from evo_core.nn.stack import SILENT, Networks, chosen_units
from evo_core.types import Floats, Indices, Mask

RATE = 0.1  # alpha_b
STEPS = 400
TOLERANCE = 1e-3  # a row stops when all its remaining steps, at the present pace, would move it less
TILE = 64  # rows of one network that are multiplied together
ROUND = 25  # steps between two removals of settled rows
CACHE_FLOATS = 20_000  # size of each working array, so that all of them stay in the L2 cache


def infer(
    networks: Networks,
    rows: Floats,
    is_target: Mask,
    wanted: slice = slice(None),
    steps: int = STEPS,
    tolerance: float = TOLERANCE,
) -> Floats:
    """The `wanted` units of `rows` (rows, units) as (networks, wanted, rows), targets and NaNs inferred."""
    networks = networks.astype(rows.dtype)
    unknown = (np.isnan(rows) | is_target).T  # (units, rows)
    known_values = np.where(unknown, 0, rows.T)

    def through(units: Mask) -> Floats:
        """(networks, hidden, rows): the rows times the weights of `units`, with m for each unknown."""
        weights = networks.weights_of(units).mT
        return weights @ known_values + (weights * networks.mean[:, None]) @ unknown.astype(weights.dtype)

    drive = through(networks.is_input) + networks.hidden_bias[:, :, None]
    start = np.where(unknown[wanted], networks.mean[:, wanted, None], known_values[wanted])

    evidence = networks.is_output & ~is_target
    movable = networks.is_input & unknown.any(axis=1) & evidence.any(axis=1, keepdims=True)
    if movable.any():
        w_ho = networks.weights_of(evidence)
        pull = through(evidence) - w_ho.mT @ networks.output_bias[:, :, None]  # c
        gram = w_ho.mT @ w_ho.copy()  # G
        # Padding to a few sizes lets networks share their loops, and follows from each one's genome alone.
        counts = movable.sum(axis=1)
        counts = np.where(counts > 2, -(-counts // 4) * 4, 2 * (counts > 0))
        widths = -(-(networks.hidden_bias != SILENT).sum(axis=1) // 2) * 2
        for count, width in np.unique(np.column_stack([counts, widths])[counts > 0], axis=0):
            group, live = np.flatnonzero((counts == count) & (widths == width)), slice(width)
            units, real = chosen_units(movable[group], count)  # (group, count)
            w_free = np.where(real[:, :, None], networks.weights[group[:, None], units, live], 0)
            free = unknown[units] & real[:, :, None]
            own = gram[group, live, live], drive[group, live], pull[group, live]
            moved = _descend(w_free, *own, free, steps, tolerance)
            drive[group, live] += w_free.mT @ moved
            placement = np.arange(len(unknown))[wanted, None] == units[:, None]  # (group, wanted, count)
            start[group] += placement.astype(moved.dtype) @ moved

    sigmoid(drive, np.empty_like(drive))
    outputs = networks.weights[:, wanted] @ drive + networks.output_bias[:, wanted, None]
    return np.where(networks.is_output[:, wanted, None] & unknown[wanted], outputs, start)


def _descend(
    w_free: Floats,  # (networks, movable, hidden)
    gram: Floats,  # (networks, hidden, hidden)
    drive: Floats,  # (networks, hidden, rows)
    pull: Floats,  # (networks, hidden, rows)
    free: Mask,  # (networks, movable, rows)
    steps: int,
    tolerance: float,
) -> Floats:
    """How far each movable input ends from its start, as (networks, movable, rows)."""
    count, movable, rows = free.shape
    width = gram.shape[1]
    # One line per (network, row), and a last line of zeros that pads tiles.
    lines = np.zeros((count * rows + 1, 2 * width + 2 * movable), drive.dtype)
    parts = [np.zeros_like(free), RATE * free.astype(drive.dtype), -drive, pull]
    lines[:-1] = np.concatenate(parts, axis=1).mT.reshape(count * rows, -1)
    live = np.flatnonzero(free.any(axis=1))
    per_pass = max(1, CACHE_FLOATS // (TILE * max(width, movable)))

    for done in range(0, steps, ROUND):
        tiles, owners = _tile(live, rows, padding=count * rows)
        unsettled = np.zeros(tiles.shape, bool)
        for first in range(0, len(tiles), per_pass):
            part = slice(first, first + per_pass)
            state = lines.take(tiles[part], axis=0).mT  # (tiles, line, TILE)
            arrays = [
                np.ascontiguousarray(a) for a in np.split(state, np.cumsum([movable, movable, width]), 1)
            ]
            pace = _steps(w_free[owners[part]], gram[owners[part]], arrays, min(ROUND, steps - done))
            lines[tiles[part], :movable] = arrays[0].mT
            lines[-1] = 0
            unsettled[part] = np.abs(pace).max(axis=1) * (steps - done - ROUND) > tolerance
        live = tiles[unsettled & (tiles < count * rows)]
    return np.ascontiguousarray(lines[:-1, :movable].reshape(count, rows, movable).mT)


def _tile(live: Indices, rows: int, padding: int) -> tuple[Indices, Indices]:
    """Pack each network's live lines into tiles of its own: (tiles, TILE) lines, and each tile's network."""
    per_network = np.bincount(live // rows)
    tile_counts = -(-per_network // TILE)
    gaps = tile_counts * TILE - per_network
    tiles = np.full(tile_counts.sum() * TILE, padding)
    tiles[np.arange(len(live)) + np.repeat(np.cumsum(gaps) - gaps, per_network)] = live
    return tiles.reshape(-1, TILE), np.repeat(np.arange(len(tile_counts)), tile_counts)


def _steps(w_free: Floats, gram: Floats, arrays: list[Floats], steps: int) -> Floats:
    """Advance `moved` in place, and return its last step."""
    moved, rate, negative_drive, pull = arrays
    negative_w = np.ascontiguousarray(-w_free.mT)
    h, error, pace = np.empty_like(pull), np.empty_like(pull), np.empty_like(moved)
    for _ in range(steps):
        np.matmul(negative_w, moved, h)
        h += negative_drive
        np.exp(h, h)
        h += 1
        np.reciprocal(h, h)
        np.matmul(gram, h, error)
        np.subtract(pull, error, error)
        error *= h
        np.subtract(1, h, h)
        error *= h  # H (1 - H) (c - G H)
        np.matmul(w_free, error, pace)
        pace *= rate
        moved += pace
    return pace
