"""Draws results as text and as HTML, for terminals and notebooks."""
