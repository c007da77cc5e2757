"""Columns as a model sees them: bound by name, coded, and profiled."""
