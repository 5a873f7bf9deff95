"""Any scikit-learn estimator as a family, so that a sweep can compare it with the others."""
