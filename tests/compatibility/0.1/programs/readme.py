from evo import CausalNetClassifier

classifier = CausalNetClassifier(random_state=0).fit(X, y)
