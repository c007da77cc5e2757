"""Compiles a version into one SQL query that needs no UDF."""
