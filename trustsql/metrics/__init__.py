"""Measures drift, performance and fairness from scored rows. It never runs a model."""
