# A small sweep on bundled data:  evo sweep configs/compare.yaml --out runs/compare
datasets:
  wine: {source: "sklearn:wine"}
  iris: {source: "sklearn:iris"}
missing: [0, 0.3]
repetitions: 2
measure: log_loss
base:
  search: {population: 8, generations: 3}
methods:
  evolution:  # built in
  random:     # built in: the same genomes, drawn at random
  forward only:
    model: {direction: forward}
