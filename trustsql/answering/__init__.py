"""Runs a version's model from SQL."""
