# The hepatitis rows of Table 2 of Wiering (2002), on the usual label: whether the patient lived.
#   evo sweep configs/paper-hepatitis.yaml --out runs/hepatitis [--data FOLDER]
datasets:
  hepatitis: {source: "openml:55", local: {source: hepatitis.csv, target: class}}
missing: [0, 0.1]
repetitions: 5  # the paper has 10
base: {preset: paper}
methods:
  FN:
    search: {method: none}
    model: {structure: forward, hidden: 4, restarts: 500}
  BN:
    search: {method: none}
    model: {structure: backward, hidden: 4, restarts: 500}
  GA-FN:
    model: {direction: forward}
  GA-BN:
    model: {direction: backward}
