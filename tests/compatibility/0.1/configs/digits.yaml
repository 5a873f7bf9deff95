# Carved networks on the 8 × 8 digits that scikit-learn bundles:  evo run configs/digits.yaml
family: carving
data:
  source: "sklearn:digits"
  image_shape: [8, 8]
model:
  folds: 1
  noise: [0.1, 0.2, 0.3]
