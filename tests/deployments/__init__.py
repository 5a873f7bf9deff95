"""Real networks, schedulers and images on one Linux machine. See `__main__`."""
