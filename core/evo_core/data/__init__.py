"""What the cells of a table mean: its schema, splits and encoding."""
