"""Reads what users call a source: a table, a view, a query, a file or a data frame."""
