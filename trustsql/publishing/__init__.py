"""Copies results to where a BI tool can keep them open."""
