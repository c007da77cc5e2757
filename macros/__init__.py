"""The dbt package's macros."""
