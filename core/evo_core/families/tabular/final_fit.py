"""From the trials' out-of-fold predictions to the jobs of the final model, and from their results to it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.splits import Fold
from evo_core.errors import UserError
from evo_core.families.training import Selection
from evo_core.learners.shallow.imputer import Imputer, as_features
from evo_core.serialisation import pack, unpack
from evo_core.tabular.calibration import fit_slopes, tempered
from evo_core.tabular.ensemble import calibrate
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.tabular.explanations import loss_rises
from evo_core.tabular.folds import FoldName, holdout_scores
from evo_core.tabular.jobs import FitImputer, FitMember, FitPreprocessor, HoldOut, Job, Recipe, Shuffle
from evo_core.tabular.member import Member
from evo_core.tabular.metrics import Decision
from evo_core.tabular.preprocessor import Preprocessor
from evo_core.tabular.record import ValidationRecord
from evo_core.tabular.selection import choose, extension
from evo_core.tabular.space import TableSpace
from evo_core.tabular.training import Training
from evo_core.tabular.trial import row_losses
from evo_core.types import Floats, Indices

# The importances' shares of a run's work, in training and in predicting. A short run counts as a longer one.
SHUFFLE_TRAINING, SHUFFLE_PREDICTING, LEAST_RUN_SECONDS = 0.027, 0.01, 8.0
SHIFTED_MEMBERS = 2  # the heaviest stand for the ensemble on new entities and later rows
BLOCKS, LEAST_BLOCK_ROWS = 64, 5


class Candidate(NamedTuple):
    recipe: Recipe
    predicted: Floats  # (outputs, rows), out of fold


class FinalFit:
    def __init__(self, training: Training, imputes: bool) -> None:
        self.training, self.plan, self.dataset = training, training.plan, training.dataset
        self._imputes = imputes and self.plan.has_target

    def select(
        self,
        candidates: Sequence[Candidate],
        rows: Indices,
        truth: Floats | Indices,
        row_weights: Floats | None,
    ) -> Selection:
        predicted = np.array([each.predicted for each in candidates])
        priced = [(each.recipe.architecture, each.recipe.head) for each in candidates]
        kept, weights, seeds = choose(self.plan, priced, predicted, truth, row_weights)
        average = np.einsum("e,eor->or", weights, predicted[kept])
        factor = calibrate(average, truth, row_weights)
        slopes = fit_slopes(average, truth.astype(np.intp), factor, row_weights) if truth.ndim == 1 else ()
        calibration = {"inverse_temperature": factor, "slopes": list(slopes)}
        held_out = {"rows": rows, "predicted": self._tempered(average, calibration)}
        summary = Bundle({"weights": weights.tolist(), "calibration": calibration}, held_out)
        return self._selection([candidates[at].recipe for at in kept], seeds, summary)

    def repeat(self, model: EnsembleModel, space: TableSpace) -> Selection | None:
        """The same members and weights. On the same table the record stands; on another it is made anew."""
        if not all(member.architecture.genes for member in model.estimators):
            return None
        old, new = ([(c.name, c.kind, c.categories) for c in s.targets] for s in (model.schema, space.schema))
        if old != new:
            raise UserError("The new rows have another target, or other classes. Search anew, with `--from`.")
        recipes = [
            Recipe(
                architecture=space.moved(m.architecture, model.schema),
                head=m.head,
                calibration=m.calibration.tolist(),
            )
            for m in model.estimators
        ]
        calibration = {"inverse_temperature": model.inverse_temperature, "slopes": list(model.slopes)}
        summary = Bundle({"weights": list(model.weights), "calibration": calibration})
        if model.encoded == self.dataset.encoded:
            summary = summary.holding(
                "older", [pack(model, without=["estimators", "preprocessor", "imputer"])]
            )
        return self._selection(recipes, [len(member.predictors) for member in model.estimators], summary)

    def _selection(self, recipes: Sequence[Recipe], seeds: Sequence[int], summary: Bundle) -> Selection:
        plan, weights, rows = self.plan, summary.meta["weights"], len(self.dataset)
        formulas = tuple(dict.fromkeys(formula for each in recipes for formula in each.architecture.formulas))
        most = extension(plan, [(each.architecture, each.head) for each in recipes])
        jobs: dict[Job, tuple[int, float]] = {FitPreprocessor(formulas=formulas): (-1, plan.allowance)}
        for at, recipe in enumerate(recipes):
            for seed in range(seeds[at]):
                job = FitMember(
                    recipe=recipe, formulas=formulas, seed=seed, extension=most if weights[at] else 1
                )
                jobs[job] = at, job.extension * self._seconds(recipe, rows)
        if self._imputes:
            jobs[FitImputer()] = -1, plan.allowance
        if plan.has_target and "older" not in summary.meta:
            heaviest = [at for at in np.argsort(np.negative(weights), kind="stable").tolist() if weights[at]]
            held: list[tuple[FoldName, int]] = [
                ((shift, 0), at) for shift in self.training.folds.shifted for at in heaviest[:SHIFTED_MEMBERS]
            ]
            if "rows" not in summary.arrays:  # no search has validated the members on this table
                held += [(("search", number), at) for number in range(len(plan.folds)) for at in heaviest]
            jobs |= {
                HoldOut(recipe=recipes[at], fold=fold): (at, self._seconds(recipes[at])) for fold, at in held
            }
            jobs |= self._shuffles(recipes, heaviest) if not self.dataset.image_shape else {}
        summary = Bundle({**summary.meta, "members": [at for at, _ in jobs.values()]}, summary.arrays)
        return Selection(list(jobs), [cost for _, cost in jobs.values()], summary)

    def _seconds(self, recipe: Recipe, rows: int | None = None) -> float:
        return recipe.head.stage * self.plan.seconds(recipe.architecture, rows)

    def _shuffles(self, recipes: Sequence[Recipe], heaviest: list[int]) -> dict[Job, tuple[int, float]]:
        """As many as can be afforded. The heaviest members and the folds take turns."""
        plan, folds, work = self.plan, len(self.plan.folds), max(self.plan.work, LEAST_RUN_SECONDS)
        left, chosen = (
            SHUFFLE_TRAINING * work * plan.growth(recipes[0].architecture),
            list[tuple[int, float]](),
        )
        for at in (heaviest * folds)[: folds * math.ceil(2 * self.dataset.effort**0.5)]:
            if (cost := self._seconds(recipes[at])) <= left or not chosen:
                chosen.append((at, min(1.0, left / cost)))
                left -= cost
        jobs = dict[Job, tuple[int, float]]()
        for turn, (at, share) in enumerate(chosen):
            recipe = recipes[at]
            each_row = recipe.head.stage * plan.prediction_seconds(recipe.architecture)
            each_row += 2e-8 * len(self.dataset.encoded.owners) + 1e-7 * len(recipe.architecture.formulas)
            predictions = int(SHUFFLE_PREDICTING * work / len(chosen) / each_row)
            job = Shuffle(
                recipe=recipe, fold=("search", turn % folds), turn=turn, share=share, predictions=predictions
            )
            jobs[job] = at, share * self._seconds(recipe)
        return jobs

    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> EnsembleModel:
        summary, encoded = selection.summary, self.dataset.encoded
        results = zip(selection.jobs, summary.meta["members"], fitted, strict=True)
        done = [_Done(job, at, summary.meta["weights"][at], bundle) for job, at, bundle in results if bundle]
        preprocessor = Preprocessor.from_bundle(fitted[0] or selection.jobs[0].run(self.training), encoded)
        members, weights = dict[int, Member](), dict[int, float]()
        for _, at, weights[at], bundle in _of(done, FitMember):
            seed = Member.from_bundle(bundle, preprocessor.layout, self.plan.known)
            members[at] = (
                replace(members[at], predictors=[*members[at].predictors, *seed.predictors])
                if at in members
                else seed
            )
        if not (total := sum(weights.values())):
            raise UserError("No model came of the search: each genome of the ensemble diverged or failed.")
        imputer = None
        if self._imputes:
            stored = next((each.bundle for each in _of(done, FitImputer)), None) or FitImputer().run(
                self.training
            )
            imputer = unpack(Imputer, stored, encoded=as_features(encoded))
        whole = [
            at
            for at in self.plan.layout.numbers
            if imputer and not np.isnan(self.dataset.values[:, at]).any()
        ]
        parts: dict[str, Any] = {
            "encoded": encoded,
            "estimators": list(members.values()),
            "weights": [weight / total for weight in weights.values()],
            "preprocessor": preprocessor,
            "imputer": imputer,
            "always_known": np.array(whole, np.intp),
        }
        if "older" in summary.meta:
            return unpack(EnsembleModel, summary.parts("older")[0], **parts)
        return EnsembleModel(**summary.meta["calibration"], **parts, **self._validation(summary, done))

    def _validation(self, summary: Bundle, done: Sequence["_Done"]) -> dict[str, Any]:
        """What the model keeps of it."""
        dataset, held = self.dataset, dict[str, tuple[Indices, Floats]]()
        for kind in dict.fromkeys(each.job.fold[0] for each in _of(done, HoldOut)):
            own = [each for each in _of(done, HoldOut) if each.job.fold[0] == kind]
            held[kind] = self._held_out(own, summary.meta["calibration"])
        rows, predicted = held.pop("search", None) or (
            summary.arrays.get("rows"),
            summary.arrays.get("predicted"),
        )
        if not self.plan.has_target or rows is None or predicted is None:
            return {"record": ValidationRecord.learn(dataset, np.arange(0), np.empty(0), np.empty(0))}
        importances, gains = self._worth(_of(done, Shuffle))
        record = ValidationRecord.learn(dataset, rows, predicted, importances, held)
        blocks = np.arange(len(rows)) % max(1, min(BLOCKS, len(rows) // LEAST_BLOCK_ROWS))
        losses = np.bincount(blocks, row_losses(self.training, predicted.T, rows)) / np.bincount(blocks)
        holdouts = [self._holdout(kind, *pair, record.decision) for kind, pair in held.items()]
        return {"record": record, "gains": gains, "holdouts": holdouts, "block_losses": losses}

    def _held_out(self, done: Sequence["_Done"], calibration: dict[str, Any]) -> tuple[Indices, Floats]:
        """The rows of some folds, and the weighted mean of the members' predictions for them."""
        rows, averages = [], []
        for fold in dict.fromkeys(each.job.fold for each in done):
            own = [each for each in done if each.job.fold == fold]
            rows.append(self.training.folds[fold].validation)
            averages.append(
                np.average([e.bundle.arrays["predicted"] for e in own], 0, [e.weight for e in own])
            )
        return np.concatenate(rows), self._tempered(np.hstack(averages), calibration)

    def _holdout(self, kind: Any, rows: Indices, predicted: Floats, decision: Decision) -> dict[str, Any]:
        fold = Fold(self.training.folds[kind, 0].train, rows)
        return holdout_scores(self.dataset, kind, fold, predicted, decision)

    def _worth(self, done: Sequence["_Done"]) -> tuple[Floats, dict[str, float]]:
        """Each column's importance, and each formula's gain."""
        if not done:
            return np.empty(0), {}
        has_classes, gains = bool(self.dataset.encoded.classes), dict[str, float]()
        for job, _, weight, bundle in done:
            if "formulas" in bundle.arrays:
                rises = loss_rises([bundle.arrays["formulas"]], [1], has_classes)
                for formula, rise in zip(job.recipe.architecture.formulas, rises.tolist(), strict=True):
                    gains[formula] = gains.get(formula, 0) + rise * weight / sum(each.weight for each in done)
        return loss_rises(
            [e.bundle.arrays["columns"] for e in done], [e.weight for e in done], has_classes
        ), gains

    def _tempered(self, average: Floats, calibration: dict[str, Any]) -> Floats:
        return tempered(average, **calibration) if self.dataset.encoded.classes else average


class _Done(NamedTuple):
    job: Any
    member: int
    weight: float
    bundle: Bundle


def _of(done: Sequence[_Done], kind: type[Job]) -> list[_Done]:
    return [each for each in done if isinstance(each.job, kind)]
