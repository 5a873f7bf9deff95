"""Tune a scikit-learn pipeline, with a choice between two classifiers: python examples/pipeline.py"""

from typing import Annotated

from pydantic import BaseModel, Field
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import evo

X, Y = load_wine(return_X_y=True)


class Svm(BaseModel):
    C: Annotated[float, Field(ge=0.01, le=100), evo.Log]


class Neighbours(BaseModel):
    n_neighbors: int = Field(ge=1, le=30)


class Recipe(BaseModel):
    scale: bool
    components: int | None = Field(ge=1, le=13)
    classifier: Svm | Neighbours


def error(recipe: Recipe) -> float:
    kind = SVC if isinstance(recipe.classifier, Svm) else KNeighborsClassifier
    steps = StandardScaler(with_std=recipe.scale), PCA(recipe.components), kind(**dict(recipe.classifier))
    return 1 - cross_val_score(make_pipeline(*steps), X, Y, cv=3).mean()


result = evo.minimize(error, Recipe, evaluations=36)
print(result.best.genome, result.best.fitness)
