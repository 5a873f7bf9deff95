# A first search, on data that scikit-learn bundles:  evo run configs/breast-cancer.yaml --out runs/cancer
data:
  source: "sklearn:breast_cancer"
  blank: 0.1  # make a tenth of the feature cells missing
seed: 0
