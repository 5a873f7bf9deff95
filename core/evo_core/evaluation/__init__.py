"""What every family shares after training: folds, metrics, calibration and ensembles."""
