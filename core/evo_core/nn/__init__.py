"""Neural networks in NumPy: layers, losses, the optimiser and batches."""
