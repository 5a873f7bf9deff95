"""From labels and features to weights."""
