"""Scores rows into a table, and gives the reasons for each prediction."""
