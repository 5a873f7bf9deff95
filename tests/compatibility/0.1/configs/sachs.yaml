# Protein signalling under five interventions (Sachs et al., 2005):
#   evo run configs/sachs.yaml --data DATA/sachs/sachs.interventional.txt --out runs/sachs
family: interventions
data:
  condition: INT  # the position of the protein that was acted on, or 0
  acts_on: {2: Mek, 4: PIP2, 7: Akt, 8: PKA, 9: PKC}
split: {by: alternating, test: 0.5}  # every second row tests
