"""The genetic algorithm: pure functions over an immutable state, which know models only by their space."""
