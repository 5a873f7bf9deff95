"""From files and frames to cells."""
