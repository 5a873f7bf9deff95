"""Whether a search has levelled off, and whether its best stands out from the noise."""

import math
from collections.abc import Sequence

import numpy as np

from evo.search import noise
from evo.search.trials import Trial
from evo_core.types import Floats

LEAST_TRIALS = 6  # at the full budget, of which at least half are early
LITTLE = 0.01  # a smaller gain, as a share of the score and of all that was gained, is none
LITTLE_ON_A_FRONT = 0.03  # as a share of its extent


def levelling(trials: Sequence[Trial], leaders: Sequence[noise.Leader]) -> str:
    """Return a sentence on what the last third of the trials has gained."""
    turn = trials[len(trials) * 2 // 3].number
    full = [trial for trial in trials if trial.budget == 1 and trial.is_feasible and not trial.repeat]
    rivals = [leader.trial for leader in leaders] or full
    early = [trial for trial in rivals if trial.number < turn]
    if sum(trial.number < turn for trial in full) < LEAST_TRIALS // 2 or len(full) < LEAST_TRIALS:
        return "It is too early to tell whether the search has levelled off."
    if not early:
        return "The search is still improving: all its leaders are from the last third of its trials."
    if full[0].scores:
        gain = _advance(np.array([t.scores for t in early]), np.array([t.scores for t in full]))
        is_level, gained = gain < LITTLE_ON_A_FRONT, f"moved the front by up to {gain:.1%} of its extent"
    else:
        best = min(trial.fitness for trial in rivals)
        gain = min(trial.fitness for trial in early) - best
        whole = float(np.median([trial.fitness for trial in full[: len(full) // 3]])) - best
        little = max(LITTLE * min(whole, abs(best)), 1e-9 * whole)
        unsure = (noise.deviation(leaders) or 0) / math.sqrt(noise.CONFIRMED)
        is_level, gained = gain <= max(little, unsure), f"lowered the best by {gain:.2g}, to {best:.5g}"
        gained = gained if gain else "found nothing better"
    state = "has levelled off" if is_level else "is still improving"
    return f"The search {state}: the last third of its trials {gained}."


def standing_out(leaders: Sequence[noise.Leader]) -> str:
    """Return a sentence on the first of the leaders, against those that were scored again."""
    if (deviation := noise.deviation(leaders)) is None:
        return "No genome was scored twice, so the noise is unknown. `noisy=True` measures it."
    best, rivals = leaders[0], [leader for leader in leaders[1:] if leader.scores > 1]
    close = [
        rival
        for rival in rivals
        if rival.trial.fitness - best.trial.fitness
        < 2 * deviation * math.sqrt(1 / best.scores + 1 / rival.scores)
    ]
    noise_is = f"One score has a standard deviation of {deviation:.2g}."
    if not rivals:
        return f"{noise_is} It is too early to tell whether the best stands out from the noise."
    if close:
        near = f"{len(close)} of the {len(rivals)} other leaders"
        return (
            f"{noise_is} The best does not stand out from the noise: {near} are within two standard errors."
        )
    return f"{noise_is} The best stands out from the noise: it leads by more than two standard errors."


def _advance(early: Floats, every: Floats) -> float:
    """The additive epsilon indicator (Zitzler and others, 2003), as a share of the front's extent."""
    early, front = undominated(early), undominated(every)
    extent = np.ptp(np.vstack([early, front]), axis=0)
    gaps = (early[None] - front[:, None]) / np.where(extent > 0, extent, 1)  # (front, early, objectives)
    return float(gaps.max(axis=2).min(axis=1).max())


def undominated(scores: Floats) -> Floats:
    """Return the rows that no other beats in every column."""
    scores, front = np.unique(scores, axis=0), list[int]()  # sorted, so only an earlier row can dominate
    for at, point in enumerate(scores):
        if not (scores[front] <= point).all(axis=1).any():
            front.append(at)
    return scores[front]
