"""The interface of a model family, the registry, and a folder for each built-in family."""
