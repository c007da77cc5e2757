"""Reads a model that was fitted elsewhere, and checks that it predicts the same here."""
