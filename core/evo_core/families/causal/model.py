from evo_core.families.causal.protocol import CausalModel as CausalModel  # ALIAS
