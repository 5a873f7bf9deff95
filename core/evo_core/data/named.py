from evo_core.data.sources import BUNDLED as BUNDLED  # ALIAS
