"""Networks layer by layer, and the ensemble around them, for any family."""

from collections.abc import Sequence
from dataclasses import replace

from evo_core.errors import counted
from evo_core.plots import Choice, Layer, Layers

INPUT_COLOUR, OUTPUT_COLOUR, OWN_COLOUR, HEAD_COLOUR = range(4)


def columns_layer(name: str, columns: Sequence[str], targets: Sequence[str], colour: int) -> Layer:
    """Return a layer with a unit for each column."""
    among = [column for column in columns if column in targets]
    details = [counted(len(columns) - len(among), "feature")] * (len(columns) > len(among))
    details += among if len(among) < 2 else [counted(len(among), "target")]
    return Layer(name, len(columns), details, labels=columns, colour=colour)


def in_ensemble(networks: Sequence[Layers], weights: Sequence[float], targets: Sequence[str]) -> Choice:
    """Return the networks behind a menu, each with its place in the blend."""
    order = sorted((at for at, weight in enumerate(weights) if weight), key=lambda at: -weights[at])
    shares = [float(weights[at]) for at in order]
    names = [f"{_percent(weights[at])}: {networks[at].title}" for at in order]
    answer = columns_layer("prediction", targets, targets, OUTPUT_COLOUR)
    options = []
    for number, at in enumerate(dict.fromkeys([0, *order]), 1):
        network, around = networks[at], []
        if at not in order:
            network = replace(network, caption=f"{network.caption} The ensemble does better without it.")
        elif len(order) > 1:
            details = [counted(len(order), "genome"), f"this one: {_percent(weights[at])}"]
            blend = Layer("ensemble", len(order), details, labels=names, colour=OWN_COLOUR, weights=shares)
            around = [replace(blend, fed=order.index(at)), *[answer] * bool(targets)]
        title = f"{number}. {_percent(weights[at])}: {network.title}" + " (the best alone)" * (at == 0)
        options.append(replace(network, title=title, layers=[*network.layers, *around]))
    return Choice("The model, layer by layer", "member", options, caption="Of a wide layer, a part is drawn.")


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share > 0.995 else f"{100 * share:.2g}%"
