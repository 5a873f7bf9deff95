"""Causal neural networks (Marco Wiering, "Evolving Causal Neural Networks", 2002)."""
