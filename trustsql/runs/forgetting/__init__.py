"""Removes given people's rows from every place where trustsql keeps row values."""
