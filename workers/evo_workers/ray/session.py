from evo_workers.ray import pool  # noqa: F401  # ALIAS
