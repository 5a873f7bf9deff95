"""The exact Bayesian average over DAGs. A set of variables is a bit mask, and weights are logarithms."""
