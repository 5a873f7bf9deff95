# Learn from single actions, and predict their pairs:  evo run configs/interventions.yaml --out runs/pairs
family: interventions
data:
  source: "generator:interventions"
split:
  regimes: [a+b, a+c, a+d, b+c, b+d, c+d]
