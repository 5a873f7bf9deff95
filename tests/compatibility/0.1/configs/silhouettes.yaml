# Caltech 101 Silhouettes, with the file's own training, validation and test parts:
#   evo run configs/silhouettes.yaml --data DATA/images/caltech101_silhouettes_28.npz
family: carving
model:
  width: [128, 1024]
  components: [32, 64, 128, 0]
  noise: [0.3, 0.5, 0.7]
  shift: 0  # as in the published figures, nothing knows where a pixel lies
search:
  generations: 4
