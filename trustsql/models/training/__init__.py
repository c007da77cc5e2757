"""Fits a model to a source: its columns, its holdout, the search, and the export."""
