"""The evaluator on Ray: connecting, the actors, and the pool that feeds them."""
