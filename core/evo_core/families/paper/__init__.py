"""The preset `paper`: the protocol of Wiering (2002), as published."""
