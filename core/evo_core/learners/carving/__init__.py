"""The learner `carving`: networks whose units start as hyperplanes that split off groups of rows."""
