"""Detects a booster that was given its rows in a way that it does not record.

A model fitted with a `missing` value, on a sparse matrix or with an offset still runs without
them, and gives other answers. The rows that it was fitted on reveal that. Each test compares two
readings of one model and allows for the level of its predictions, so a model that is merely weak,
drifted or class-weighted passes. `target.py` checks that a model of any kind predicts the target.
"""
