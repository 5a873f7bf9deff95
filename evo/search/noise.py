"""A noisy objective: the leading genomes are scored again with other seeds, and ranked by their means.

The noise is taken to be alike for all leaders, so they pool their variance.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from evo.search.trials import Candidate, Trial, rank

LEADERS = 16
REPEATS = 3  # there is one for every so many members of a generation
DOUBT = 2.0  # standard errors, which count against a mean when the best is chosen
CONFIRMED = 4  # with fewer scores, a leader's mean is mostly the luck that made it one


class Leader(NamedTuple):
    """A genome's scores so far."""

    trial: Trial  # its first, with the means of its fitness and its constraints
    scores: int = 1
    squares: float = 0.0  # the sum of the squared deviations from the mean

    def with_score(self, new: Trial) -> "Leader":
        """Return the leader after one more trial, by Welford's update (1962)."""
        old, count = self.trial, self.scores + 1
        if not (new.is_finite and old.is_finite):
            return Leader(replace(old, fitness=math.inf, failure=old.failure or new.failure), count)
        mean = old.fitness + (new.fitness - old.fitness) / count
        constraints = dict(new.constraints) | {
            name: was + (new.constraints.get(name, was) - was) / count
            for name, was in old.constraints.items()
        }
        squares = self.squares + (new.fitness - old.fitness) * (new.fitness - mean)
        return Leader(replace(old, fitness=mean, constraints=constraints), count, squares)


def updated(leaders: Sequence[Leader], trials: Iterable[Trial]) -> dict[str, Leader]:
    """Return, by text, the leaders and the trials' genomes with all their scores."""
    known = {leader.trial.text: leader for leader in leaders}
    for trial in (trial for trial in trials if trial.budget == 1):
        if trial.text not in known and not trial.repeat:
            known[trial.text] = Leader(trial)
        elif trial.text in known and trial.repeat == known[trial.text].scores:
            known[trial.text] = known[trial.text].with_score(trial)
    return known


def leading(known: Iterable[Leader]) -> tuple[Leader, ...]:
    """Return those worth following, the best first. A run of lucky newcomers displaces no confirmed one."""
    ranked = sorted((leader for leader in known if leader.trial.is_finite), key=lambda each: rank(each.trial))
    confirmed = [leader.trial.text for leader in ranked if leader.scores >= CONFIRMED][: LEADERS // 2]
    others = [leader.trial.text for leader in ranked if leader.trial.text not in confirmed]
    kept = {*confirmed, *others[: LEADERS - len(confirmed)]}
    return tuple(leader for leader in ranked if leader.trial.text in kept)


def deviation(leaders: Sequence[Leader]) -> float | None:
    """Return the standard deviation of one score, once a genome has two."""
    freedom = sum(leader.scores - 1 for leader in leaders)
    return math.sqrt(sum(leader.squares for leader in leaders) / freedom) if freedom else None


def best(leaders: Sequence[Leader]) -> tuple[Trial, ...]:
    """Return the feasible leader whose mean is most surely low, if there is one."""
    if not (feasible := [leader for leader in leaders if leader.trial.is_feasible]):
        return ()
    noise = deviation(leaders)
    winner = min(
        feasible, key=lambda each: each.trial.fitness + DOUBT * (noise or 0) / math.sqrt(each.scores)
    )
    if winner.scores >= CONFIRMED:  # its own scatter may well exceed the others'
        noise = max(noise or 0.0, deviation([winner]) or 0.0)
    return (replace(winner.trial, standard_error=noise and noise / math.sqrt(winner.scores)),)


def repeats(leaders: Sequence[Leader], population: int, pending: Iterable[Candidate]) -> list[Candidate]:
    """Return the leaders to score again in the next generation."""
    contenders = [leader.trial for leader in leaders if leader.trial.is_feasible]
    counts = Counter({leader.trial.text: leader.scores for leader in leaders})
    counts.update(candidate.text for candidate in pending if candidate.repeat)
    noise, chosen = deviation(leaders), []
    if noise == 0:  # there is nothing to average, but a new best may differ
        contenders = [trial for trial in contenders[:1] if counts[trial.text] < 2]
    for turn in range(max(2, population // REPEATS) if contenders and noise != 0 else len(contenders)):
        if not noise:
            trial = min(contenders[:2], key=lambda t: counts[t.text])
        else:  # the best and the lowest mean take turns
            doubt = 0 if turn % 2 else DOUBT
            trial = min(contenders, key=lambda t: t.fitness + doubt * noise / math.sqrt(counts[t.text]))
        chosen.append(Candidate(trial.genome, trial.text, (trial.number,), repeat=counts[trial.text]))
        counts[trial.text] += 1
    return chosen
