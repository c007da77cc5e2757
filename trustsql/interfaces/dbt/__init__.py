"""The Python side of the dbt package in `macros/`."""
