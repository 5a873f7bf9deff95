"""The default preset: deep networks, step units and shallow networks in one search and one ensemble."""
