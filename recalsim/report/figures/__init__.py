"""Each function takes tables and returns a `Plot`."""
