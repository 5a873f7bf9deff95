# A whole run in about a second, for the contract suite.
family: carving
data: {source: "sklearn:iris", blank: 0.1}
model: {depth: [1, 2], width: [4, 16], steps: [32, 64], pretraining_steps: 16, folds: 1, ensemble: 3}
search: {population: 6, generations: 3}
