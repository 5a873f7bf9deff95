from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from evo import CausalNetClassifier

X, y = load_iris(return_X_y=True, as_frame=True)
print(cross_val_score(CausalNetClassifier(generations=2, random_state=0), X, y, cv=3))

classifier = CausalNetClassifier(random_state=0, settings={"model.metric": "brier"}).fit(X, y)
print(classifier.roles_, classifier.history_)
