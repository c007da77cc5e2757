"""Runs statements about Spark's tables on Spark. The catalog stays in DuckDB."""
