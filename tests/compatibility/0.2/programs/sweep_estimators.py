import evo
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

config = {
    "datasets": {name: {"source": f"sklearn:{name}"} for name in ("iris", "wine")},
    "methods": {
        "linear": None,
        "3-NN": KNeighborsClassifier(3),
        "SVM": {"estimator": SVC(), "space": {"C": {"low": 0.01, "high": 100, "log": True}}},
    },
}
cells = evo.run_sweep(config, "runs/estimators")
