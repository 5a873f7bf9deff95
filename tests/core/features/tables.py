"""Sources whose right columns are known."""

import numpy as np
import pandas as pd

from evo_core.data.inference import infer_schema
from evo_core.data.privacy import measured, pooled
from evo_core.features.source import Source
from evo_core.io.settings import TableSettings

FILLER = ["the", "a", "of", "to", "and", "in", "is", "it", "was", "on", "for", "at", "by", "we", "very"]


def source_of(frame, y, training=None, **options):
    """Whole numbers in `y` are classes. The schema knows only the first `training` rows."""
    has_classes, rows = np.asarray(y).dtype.kind in "bi", np.arange(training or len(frame))
    targets = pd.DataFrame(np.asarray(y) * 1).add_prefix("y")
    settings = TableSettings(
        target=tuple(targets),
        task="classification" if has_classes else "regression",
        types={
            name: kind for name, kind in {"remark": "text", "shop": "categorical"}.items() if name in frame
        },
    )
    table = infer_schema(pd.concat([frame, targets], axis=1), settings, tidy=False)
    table = pooled(measured(table, rows, keep_columns=True), rows)
    return Source(table.schema, table.values, table.texts, np.asarray(y) * 1, has_classes, **options)


def sales(rows=900, seed=0):
    """Every kind of column, with common and rare IDs and with gaps. The second result is a signal in them."""
    rng = np.random.default_rng(seed)
    shop, item, mood = (
        rng.zipf(1.3, rows) % 300,
        rng.integers(rows // 4, size=rows),
        rng.integers(2, size=rows),
    )
    frame = pd.DataFrame(
        {
            "shop": [f"s{each}" for each in shop],
            "item": item * 7919 - 500,
            "price": rng.lognormal(size=rows).round(1),
            "area": rng.integers(4, size=rows) * 0.5,
            "sold on": pd.Timestamp("1968-02-20") + pd.to_timedelta(rng.integers(40_000, size=rows), "h"),
            "remark": [" ".join([*rng.choice(FILLER, 5), ("awful", "lovely")[each]]) for each in mood],
        }
    )
    signal = rng.normal(size=300)[shop] + rng.normal(size=rows)[item] + 2 * mood - 1
    return frame.mask(rng.random(frame.shape) < 0.03), signal
