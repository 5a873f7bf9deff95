"""Kinds of gene, and the spaces of genomes that they span."""
