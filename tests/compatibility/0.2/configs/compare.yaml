# A small sweep on bundled data:  evo sweep configs/compare.yaml --out runs/compare
datasets:
  wine: {source: "sklearn:wine"}
  iris: {source: "sklearn:iris"}
  cancer: {source: "sklearn:breast_cancer"}
missing: [0, 0.3]
repetitions: 2
measure: log_loss
methods:
  networks:
    search: {effort: 0.1}  # a quick look
  linear:  # ready: logistic regression, with its penalty searched
  forest:  # ready: 300 trees
  neighbours:
    estimator: sklearn.neighbors.KNeighborsClassifier
    space: {n_neighbors: {low: 1, high: 30, log: true}, weights: [uniform, distance]}
