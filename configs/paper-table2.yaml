# Table 2 of Wiering (2002): five UCI tables, with 0% and 10% of their feature cells blanked.
#   evo sweep configs/paper-table2.yaml --out runs/table2                  (from OpenML)
#   evo sweep configs/paper-table2.yaml --out runs/table2 --data FOLDER    (from the `local` files)
datasets:
  # The published errors fit the last column, `histology`, and not the usual label: see paper-hepatitis.yaml.
  hepatitis: {source: "openml:55", target: HISTOLOGY, local: {source: hepatitis.csv, target: histology}}
  liver: {source: "openml:8", target: selector, local: {source: liver.csv, target: class}}
  pima: {source: "openml:37", local: {source: pima.csv, target: class}}
  chess: {source: "openml:3", local: {source: chess.csv, target: class}}
  vote: {source: "openml:56", local: {source: vote.csv, target: class}}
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
