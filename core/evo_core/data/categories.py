from evo_core.data.cells import identity as identity, likeness as likeness  # noqa: I001  # ALIAS
