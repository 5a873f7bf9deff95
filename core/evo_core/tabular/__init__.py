"""The one pipeline for tables: folds, fitting, ensembles, calibration, intervals and explanations."""
