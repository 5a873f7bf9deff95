"""From pixels to a tree of regions with a feature row for each."""
