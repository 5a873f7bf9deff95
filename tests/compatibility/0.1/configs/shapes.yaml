# Generated scenes, most of them with a caption only:  evo run configs/shapes.yaml --out runs/shapes
family: crf
data:
  source: "generator:shapes"
  keep_masks: 0.25
model:
  dimensions: 48
search: {population: 8, generations: 4}
