# Error against the number of columns used:  evo run configs/few-columns.yaml --out runs/front
data: {source: "sklearn:wine"}
model: {pareto: true}
search: {population: 24, generations: 12}
