"""Marginals and log Z of the field, given its scores. Nothing here knows of images."""
