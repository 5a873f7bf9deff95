from evo_core.data.cells import Origin as Origin  # ALIAS
