"""Deep networks whose units start as hyperplanes around groups of rows, and that find their own widths."""
