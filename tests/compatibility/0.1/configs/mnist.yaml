# MNIST from 4,000 training images:  evo run configs/mnist.yaml --data DATA/images/mnist_subset.npz
family: carving
data:
  train_rows: 4000  # the search validates on a fifth of these, and the final networks learn from all
model:
  width: [128, 1024]
  components: [32, 48, 64, 0]
  noise: [0.3, 0.4, 0.5, 0.6]
  shift: 0  # as in the published figures, nothing knows where a pixel lies
  ensemble: 8
search:
  generations: 7
