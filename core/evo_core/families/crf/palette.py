"""A colour for each class id, the same in written masks and in the report."""

import colorsys

import numpy as np

from evo_core.families.crf.regions.scenes import Pixels

DISTINCT = (
    "000000 e6194b 3cb44b 1b5e20 f58231 911eb4 fffac8 42d4f4 9a6324 f032e6 2346d8 fabed4 "
    "ffe119 469990 dcbeff 800000 bfef45 000075 808000 a9a9a9 aaffc3 ffc48c ff7f8e 6f8cff"
)
GOLDEN = 0.618034  # steps of this share of the colour circle never come back to the same hue


def palette() -> Pixels:
    """(256, 3). Id 0 is black."""
    first = np.frombuffer(bytes.fromhex(DISTINCT), np.uint8).reshape(-1, 3)
    rest = [
        colorsys.hsv_to_rgb(at * GOLDEN % 1, (0.9, 0.5)[at % 2], (255, 200, 140)[at % 3])
        for at in range(len(first), 256)
    ]
    return np.concatenate([first, np.array(rest).astype(np.uint8)])
