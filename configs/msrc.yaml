# The MSRC photographs:  evo run configs/msrc.yaml --data DATA/images/msrc --out runs/msrc
family: crf
model:
  # Photographs need every kind of feature, so the search spends its time on the field itself.
  segmenter: superpixels
  texture: true
  gradients: true
  position: true
  context: true
  l2: [0.05, 2]
search: {population: 10, generations: 5}
