"""What a search reports. None of it depends on time or machine."""

from pydantic import JsonValue

from evo.formats import FORMAT
from evo_core.types import Record


class HistoryRow(Record):
    generation: int
    best: float  # the best fitness so far
    median: float  # of this generation
    diversity: float
    evaluations: int  # genomes trained so far; those found in the cache do not count
    diverged: int  # members of this generation without a finite fitness
    failed: int  # new genomes that killed or hung their workers


class Found(Record):
    genome: dict[str, JsonValue]
    fitness: float
    size: int  # the second objective, such as the number of columns used or of parameters
    description: dict[str, JsonValue]


class RunResult(Record):
    """The content of `result.json`."""

    format: int = FORMAT
    generations: int
    evaluations: int
    best: Found
    test: dict[str, float]  # the model's measures on rows that no choice has seen
    baseline: dict[str, float]  # the same for a predictor that ignores the features
    details: dict[str, JsonValue]  # whatever else the family reports
    pareto_front: list[Found]
    failed: list[JsonValue]  # genomes that killed or hung their workers
