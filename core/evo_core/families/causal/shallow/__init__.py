"""The preset `shallow`: networks of one hidden layer, cross-validated and blended into an ensemble."""
