# Table 1 of Wiering (2002): three targets from three features, with 100 rows to learn, validate and test.
#   evo sweep configs/paper-table1.yaml --out runs/table1
datasets:
  regression: {source: "generator:wiering"}
repetitions: 10  # the paper has 100
base:
  preset: paper
  model: {epochs: 1000, check_every: 100, patience: 3}  # the paper does not say; RMSE falls with training
methods:
  FN:
    search: {method: none}
    model: &fixed {structure: forward, hidden: 5, learning_rate: 0.2, restarts: 10}
  BN:
    search: {method: none}
    model: {<<: *fixed, structure: backward}
  MIX:
    search: {method: none}
    model:
      <<: *fixed
      structure: {X1: input, X2: input, Y1: input, X3: output, Y2: output, Y3: output}
  GA:
    model: {hidden: [2, 16], learning_rate: [0.05, 0.6]}
