"""Scoring, reasons, and the rows that each run leaves behind."""
