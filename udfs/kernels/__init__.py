"""Tuned forms of a model's core: its margins, and how they move at typical values."""
