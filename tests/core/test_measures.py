import numpy as np
import pytest
from sklearn import metrics

from evo_core.tabular import metrics as measures


def test_measures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities, labels = rng.dirichlet(np.ones(3), 50), rng.choice(3, 50, p=[0.6, 0.3, 0.1])
    guesses, (values, truth) = probabilities.argmax(axis=1), rng.normal(size=(2, 2, 50))
    assert {
        name: measure(probabilities.T, labels) for name, measure in measures.FOR_CLASSES.items()
    } == pytest.approx(
        {
            "error": 1 - metrics.accuracy_score(labels, guesses),
            "log_loss": metrics.log_loss(labels, probabilities),
            "balanced_error": 1 - metrics.balanced_accuracy_score(labels, guesses),
            "brier": 3 * metrics.mean_squared_error(np.eye(3)[labels], probabilities),
        }
    )
    assert measures.rmse(values, truth) == pytest.approx(metrics.mean_squared_error(truth.T, values.T) ** 0.5)
    assert measures.mae(values, truth) == pytest.approx(metrics.mean_absolute_error(truth.T, values.T))
