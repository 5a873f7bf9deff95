"""The learner `deep`: networks of several layers, on embedded features."""
