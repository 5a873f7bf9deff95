"""The `model` section of the default preset, and how the search grows with the effort."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from evo_core.families.causal.deep.genome import MOST_LAYERS, Kind, NumberEmbedding, TargetTransform
from evo_core.families.causal.roles import Width
from evo_core.families.causal.shallow.settings import ShallowGenome, ShallowSettings
from evo_core.families.interface import Preset
from evo_core.space.kinds import Choices, Positive, Range

SHALLOW_GENES = [name for name in ShallowGenome.model_fields if name in ShallowSettings.model_fields]
WIDE_EFFORT = 50  # from here on, the search is laid out for hundreds of workers
REDUCTION = 3  # of the budget from rung to rung, and of the candidates


class DeepSettings(ShallowSettings):
    """Whole architectures. A range or a list is searched, and one value fixes a gene.

    The keys from `hidden` to `bins` are the genes of shallow networks. A config that sets one of them, and no
    key that the preset `shallow` lacks, runs under that preset, as does a config without a target.
    """

    folds: int | None = Field(
        None,
        ge=1,
        le=20,
        description="Folds of cross-validation; 1 holds out a fifth of the rows. "
        "By default they follow from the table's size and the effort.",
    )
    ensemble: int = Field(40, ge=1, le=100, description="The most genomes in the final model.")
    kinds: Choices[Kind] = Field(
        ("deep", "steps", "shallow"),
        description="What to search: deep networks, step units, shallow networks.",
    )
    layers: Range[Annotated[int, Field(ge=1, le=MOST_LAYERS)]] = Field(
        (1, 4), description="Hidden layers of a deep network."
    )
    width: Range[Width] = Field((32, 512), description="Units in each of those layers.")
    epochs: Range[Annotated[Positive, Field(le=100_000)]] | None = Field(
        None, description="Passes of a deep network over the rows. By default as many as the effort allows."
    )
    embedding: Choices[NumberEmbedding] = Field(
        ("piecewise", "none", "periodic"), description="How a deep network reads numbers."
    )
    neighbours: bool = Field(
        True,
        description="Allow neighbour heads, with which the model holds encoded training rows "
        "and their targets.",
    )
    target_transform: Choices[TargetTransform] | None = Field(
        None,
        description="Learn numeric targets as they are (none), or their logarithms (log). "
        "By default both are tried for a skewed target without negative values.",
    )
    prediction_cost: Positive | None = Field(
        None,
        description="Microseconds of a nominal core that the final model may take for each row of a large "
        "table. By default 40, times the square root of an effort above 1.",
    )


def search_plan(effort: float) -> dict[str, Any]:
    """The size of the search. It grows more slowly than the effort: the rest buys folds and training."""
    if effort < 1:
        return {"population": max(4, round(12 * effort**0.5)), "generations": 1 + (effort > 0.5), "rungs": 2}
    if effort < WIDE_EFFORT:
        population, generations = round(12 * effort**0.45), round(2 * effort**0.25)
        return {"population": population, "generations": generations, "rungs": 2 if effort < 4 else 3}
    # A rung is a barrier at which a cluster would wait, so a wide search does not race.
    population, generations = min(round(10 * effort**0.5), 10_000), round(1.27 * effort**0.25)
    return {"population": population, "generations": generations, "rungs": 1, "lag": 1}


def _redirect(config: Mapping[str, Any]) -> str | None:
    keys, data = set(config["model"]), config["data"]
    asks_for_shallow = data.get("task") == "completion" or not keys.isdisjoint(SHALLOW_GENES)
    return "shallow" if asks_for_shallow and keys <= set(ShallowSettings.model_fields) else None


DEFAULT = Preset(
    DeepSettings,
    {"search": {"method": "guided", "elites": 2}},
    redirect=_redirect,
    scaled=lambda effort: {"search": search_plan(effort)},
)
