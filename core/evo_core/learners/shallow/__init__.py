"""The learner `shallow`: causal networks of one hidden layer, and the imputer that is made of them."""
