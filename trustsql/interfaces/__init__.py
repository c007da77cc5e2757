"""The ways in: Python, the command line and SQL. They parse, call one operation, and show."""
