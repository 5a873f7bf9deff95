preset: shallow
data: {source: "sklearn:iris", blank: 0.1}
model: {steps: 32, hidden: 8, folds: 2, ensemble: 2}
search: {population: 4, generations: 2}
