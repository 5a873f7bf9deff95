# A whole run in about a second, for the contract suite.
family: interventions
data:
  source: "generator:interventions:660"
  drop: [x7, x8]
  acts_on: {a: {x1: 1}, b: {x2: 0}, c: [x3, x4], d: [x5, x6]}
model: {pooling: [conditional, perfect], components: [1, 4], max_parents: [1, 3], folds: 1, ensemble: 3}
search: {population: 6, generations: 3}
