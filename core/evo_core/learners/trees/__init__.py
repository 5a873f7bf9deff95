"""The learner `trees`: gradient boosting."""
