"""Fits a rising map from a version's outputs to later outcomes, and adds it to the graph."""
