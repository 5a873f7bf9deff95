"""The mathematics, in NumPy: tables and one folder per model family."""
