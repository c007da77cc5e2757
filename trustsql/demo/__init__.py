"""A synthetic lending warehouse, and an example job on it."""
