"""`CausalNetImputer` against miceforest and scikit-learn's imputers, and the coverage of multiple imputation.

    python -m benchmarks.imputation --data FOLDER [--only filling pooling]

Filling: a fifth of the feature cells is blanked. Each method learns from two thirds of the rows, missing
values and all, and fills the blanked cells of the rest. No method sees the target.

Pooling: how often the 95% interval of a regression coefficient, pooled over ten draws, holds the true value.
"""

import sys
import time
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from benchmarks.common import in_processes, parser, publish
from benchmarks.tables import config_for
from evo import CausalNetImputer
from evo.config.settings import task_of
from evo.sweep.summary import Section
from evo_core.data.encoding import Encoder
from evo_core.data.preparation import split_table
from evo_core.data.schema import Schema
from evo_core.types import Floats, Mask

TABLES = (
    *("hepatitis", "liver", "pima", "vote", "heart_cleveland"),
    *("credit_approval", "glass", "segment", "auto_mpg", "energy"),
)
MECHANISMS = ("at random", "depending on other columns")
SHARE, DRAWS, SLOPE = 0.2, 10, 0.5


def blanks(values: Floats, mechanism: str, rng: np.random.Generator) -> Mask:
    """In the second mechanism, a third of the columns stay whole and decide which other cells go."""
    rows, columns = values.shape
    if mechanism == "at random":
        return rng.random(values.shape) < SHARE
    whole = rng.permutation(columns)[: max(1, columns // 3)]
    drive = np.nan_to_num(stats.zscore(values[:, whole], nan_policy="omit")) @ rng.normal(
        size=(len(whole), columns)
    )
    chance = expit(1.5 * np.nan_to_num(stats.zscore(drive)) - 1)
    chance[:, whole] = 0
    return rng.random((rows, columns)) < chance * SHARE / chance.mean()


def framed(schema: Schema, values: Floats) -> pd.DataFrame:
    return pd.DataFrame(
        {
            f"x{at}": pd.Categorical.from_codes(np.nan_to_num(cells, nan=-1).astype(int), column.categories)
            if column.categories
            else cells
            for at, (column, cells) in enumerate(zip(schema.features, values.T, strict=True))
        }
    )


def unframed(frame: pd.DataFrame) -> Floats:
    return np.column_stack([c.cat.codes if c.dtype == "category" else c for _, c in frame.items()]).astype(
        float
    )


def with_evo(schema: Schema, learn: Floats, fill: Floats) -> Floats:
    return unframed(
        CausalNetImputer(random_state=0).fit(framed(schema, learn)).transform(framed(schema, fill))
    )


def with_miceforest(schema: Schema, learn: Floats, fill: Floats) -> Floats:
    """Its best guess, without mean matching, which adds noise on purpose.

    It learns from the rows that it fills too, since `impute_new_data` leaves its random start in place here.
    miceforest 6.0 needs a LightGBM below 4.7.
    """
    from miceforest import ImputationKernel

    frame = framed(schema, np.vstack([learn, fill]))
    kernel = ImputationKernel(frame, mean_match_candidates=0, random_state=0)
    kernel.mice(5, num_threads=1)
    return unframed(kernel.complete_data())[len(learn) :]


def on_units(imputer: SimpleImputer) -> Callable[[Schema, Floats, Floats], Floats]:
    def impute(schema: Schema, learn: Floats, fill: Floats) -> Floats:
        encoder = Encoder.learn(schema, learn, np.arange(len(learn)), "standard")
        learn, fill = (encoder.encode(rows).astype(float) for rows in (learn, fill))
        if isinstance(imputer, IterativeImputer):  # unbounded, it diverges on collinear columns
            imputer.set_params(min_value=np.nanmin(learn, axis=0) - 1e-9, max_value=np.nanmax(learn, axis=0))
        return encoder.decode(imputer.fit(learn).transform(fill))

    return impute


METHODS = {
    "evo": with_evo,
    "miceforest": with_miceforest,
    "iterative": on_units(IterativeImputer(random_state=0)),
    "k-NN": on_units(KNNImputer()),
    "mean": on_units(SimpleImputer()),
}


def fill_table(job: tuple[Path, str, str]) -> list[dict[str, object]]:
    folder, name, mechanism = job
    warnings.simplefilter("ignore")
    table, parts = split_table(task_of(config_for(folder, name, 0, seed=0)))
    schema = table.schema.model_copy(update={"targets": ()})
    values, is_category = (
        table.values[:, : len(schema.features)],
        [bool(c.categories) for c in schema.features],
    )
    values = np.where((values < 0) & is_category, np.nan, values)  # a rare category has no name to fill in
    gappy = np.where(blanks(values, mechanism, np.random.default_rng(0)), np.nan, values)
    learn, fill, truth = gappy[parts.train], gappy[parts.validation], values[parts.validation]
    blanked, rows = np.isnan(fill) & ~np.isnan(truth), []
    for method, impute in METHODS.items():
        started, filled = time.process_time(), impute(schema, learn, fill)
        errors = np.where(is_category, filled != truth, (filled - truth) / np.nanstd(values, axis=0))
        error, seconds = np.sqrt(np.mean(errors[blanked] ** 2)), time.process_time() - started
        rows.append(
            {"table": name, "mechanism": mechanism, "method": method, "error": error, "seconds": seconds}
        )
        print(*rows[-1].values(), sep=", ", file=sys.stderr, flush=True)
    return rows


def filling(folder: Path, processes: int) -> Section:
    jobs = [(folder, *case) for case in product(TABLES, MECHANISMS)]
    found = pd.DataFrame([row for rows in in_processes(fill_table, jobs, processes) for row in rows])
    errors = found.pivot(index=["mechanism", "table"], columns="method", values="error")[list(METHODS)]
    rows = []
    for mechanism in MECHANISMS:
        own = errors.loc[mechanism]
        rows.append([f"{mechanism}: mean rank", *(f"{rank:.2f}" for rank in own.rank(axis=1).mean())])
        rows.append([f"{mechanism}: mean error", *(f"{error:.3f}" for error in own.mean())])
        rows.append([f"{mechanism}: tables better than evo", *map(str, own.lt(own["evo"], axis=0).sum())])
    seconds = found.groupby("method")["seconds"].median()
    rows.append(["median CPU seconds", *(f"{seconds[method]:.2g}" for method in METHODS)])
    caption = "The error is an RMSE in standard deviations, in which a wrong category counts as 1."
    return Section(f"Filling {len(TABLES)} tables", ["cells missing", *METHODS], rows, caption)


def slope(table: Floats) -> tuple[float, float]:
    """The least-squares coefficient of the first column for the last, and its variance."""
    x = np.column_stack([table[:, :-1], np.ones(len(table))])
    coefficients, (squares,), *_ = np.linalg.lstsq(x, table[:, -1])
    return coefficients[0], squares / (len(x) - x.shape[1]) * np.linalg.inv(x.T @ x)[0, 0]


def pooled(tables: list[Floats]) -> tuple[float, float]:
    """The estimate and the half-width of its 95% interval, by Rubin's rules (1987)."""
    estimates, variances = np.array([slope(table) for table in tables]).T
    between = (1 + 1 / len(tables)) * estimates.var(ddof=1) if len(tables) > 1 else 0
    freedom = (len(tables) - 1) * (1 + variances.mean() / between) ** 2 if between else np.inf
    return estimates.mean(), stats.t.ppf(0.975, freedom) * np.sqrt(variances.mean() + between)


def simulate(job: tuple[str, int]) -> list[dict[str, object]]:
    """300 rows of three correlated predictors. Two lose 30% of their cells, at random or by the outcome."""
    mechanism, seed = job
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 3)) + rng.normal(size=(300, 1))
    table = np.column_stack([x, x @ [SLOPE, 0.3, -0.3] + rng.normal(size=300)])
    chance = 0.3 if mechanism == "at random" else expit(stats.zscore(table[:, -1:]) - 1)
    table[:, :2][rng.random((300, 2)) < chance] = np.nan
    imputer = CausalNetImputer(settings={"search.method": "none"}, random_state=seed).fit(table)
    answers = {
        "evo, pooled": imputer.impute_multiple(table, DRAWS),
        "evo, filled once": [imputer.transform(table)],
        "complete rows alone": [table[~np.isnan(table).any(axis=1)]],
    }
    return [
        {"mechanism": mechanism, "method": method, "estimate": estimate, "reach": reach}
        for method, (estimate, reach) in zip(answers, map(pooled, answers.values()), strict=True)
    ]


def pooling(simulations: int, processes: int) -> Section:
    jobs = product(MECHANISMS, range(simulations))
    found = pd.DataFrame([row for rows in in_processes(simulate, jobs, processes) for row in rows])
    found["holds"] = (found["estimate"] - SLOPE).abs() <= found["reach"]
    rows = [
        [*key, f"{each['holds']:.1%}", f"{each['estimate']:.3f}", f"{2 * each['reach']:.3f}"]
        for key, each in found.groupby(["mechanism", "method"], sort=False).mean().iterrows()
    ]
    header = ["cells missing", "method", "coverage", "mean estimate", "mean width"]
    return Section("Pooled intervals", header, rows, f"{simulations} simulations each; the truth is {SLOPE}.")


def main() -> None:
    options = parser(__doc__, "holds the tables, or folders of them")
    options.add_argument("--only", nargs="+", choices=["filling", "pooling"], default=["filling", "pooling"])
    options.add_argument("--simulations", type=int, default=150)
    options.add_argument("--processes", type=int, default=2)
    given = options.parse_args()
    sections = [filling(given.data, given.processes)] if "filling" in given.only else []
    publish(sections + ([pooling(given.simulations, given.processes)] if "pooling" in given.only else []))


if __name__ == "__main__":
    main()
