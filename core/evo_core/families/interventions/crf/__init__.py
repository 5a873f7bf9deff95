"""The pairwise conditional random field."""
