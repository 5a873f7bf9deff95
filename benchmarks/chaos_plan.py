"""Which faults strike which run, and when. All of it follows from one seed."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from benchmarks.chaos_runs import DAMAGE
from benchmarks.chaos_traps import Trap, at_checkpoint

# A kind of fault: how many there are in a hundred, and the trap's action.
KINDS = {
    "actor killed": (14, "die"),
    "actor out of memory": (5, "hog"),
    "actor hung": (6, "freeze"),
    "actor slow": (8, "dawdle"),
    "node lost": (5, "stall"),
    "head lost": (2, "stall"),
    "driver SIGKILL": (20, "SIGKILL"),
    "driver SIGTERM": (9, "SIGTERM"),
    "driver SIGINT": (9, "SIGINT"),
    "damaged checkpoint": (12, "SIGKILL"),
    "full disk": (10, "full_disk"),
}
SURVIVED = ("actor killed", "actor out of memory", "actor hung", "actor slow", "node lost")
PRESETS = ("default", "race", "pbt", "default", "paper", "noisy race")  # or ways to search a function
FAULTS_PER_RUN = 10
GENERATIONS_PER_FAULT = 4


@dataclass(frozen=True)
class Fault:
    kind: str
    trap: Trap
    delay: float = 0.0  # for a signal from outside: seconds after the driver's pause
    backstop: Trap | None = None  # where the driver waits if that signal is late
    damage: str = ""


@dataclass(frozen=True)
class Leg:
    """One driver's life. Only the last of its faults can end it."""

    faults: list[Fault]
    workers: int  # 0: in process


@dataclass(frozen=True)
class Run:
    preset: str
    seed: int
    generations: int
    legs: list[Leg]


def plan(faults: int, seed: int, presets: Sequence[str] = PRESETS) -> list[Run]:
    rng = random.Random(seed)
    hundred = [kind for kind, (share, _) in KINDS.items() for _ in range(share)]
    rng.shuffle(hundred)
    kinds = list(islice(cycle(hundred), faults))
    return [
        _run(kinds[start : start + FAULTS_PER_RUN], number, presets[number % len(presets)], rng)
        for number, start in enumerate(range(0, faults, FAULTS_PER_RUN))
    ]


def _run(kinds: list[str], number: int, preset: str, rng: random.Random) -> Run:
    legs, faults = [], []
    for position, kind in enumerate(kinds):
        faults.append(_fault(kind, GENERATIONS_PER_FAULT * (position + 1), rng))
        if kind not in SURVIVED:
            legs.append(_leg(faults, rng))
            faults = []
    generations = GENERATIONS_PER_FAULT * (len(kinds) + 1)
    return Run(preset, number, generations, [*legs, _leg(faults, rng)])


def _leg(faults: list[Fault], rng: random.Random) -> Leg:
    kinds = {fault.kind for fault in faults}
    if "actor out of memory" in kinds:
        return Leg(faults, 1)  # a second actor would overtake the hog before Ray kills it
    needs_ray = kinds & {*SURVIVED, "head lost"}
    return Leg(faults, rng.choice([1, 2, 2] if needs_ray else [0, 0, 0, 0, 1, 2]))


def _fault(kind: str, generation: int, rng: random.Random) -> Fault:
    action = KINDS[kind][1]
    if kind in (*SURVIVED, "head lost"):
        return Fault(kind, at_checkpoint(action, generation))
    if kind.startswith("driver") and rng.random() < 0.4:
        pause, backstop = (at_checkpoint("pause", generation + ahead) for ahead in (0, 2))
        return Fault(kind, pause, rng.uniform(0, 0.03), backstop)
    # One of the writes and removals that follow this checkpoint: of results, folders, journals and the next.
    trap = Trap(action, nth=rng.randint(1, 16), moment=rng.choice(["before", "torn"]), since=generation)
    return Fault(kind, trap, damage=rng.choice(list(DAMAGE)) if kind == "damaged checkpoint" else "")
