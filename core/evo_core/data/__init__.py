"""Tables, from a file or a DataFrame to numbers."""
