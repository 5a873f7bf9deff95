"""Kinds of model for tables. `interface.py` says what the pipeline asks of each."""
