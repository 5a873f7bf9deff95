from evo_core.errors import counted as counted, listed as listed, quoted as quoted  # noqa: I001  # ALIAS
