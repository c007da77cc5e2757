"""Jinja SQL templates, a folder per subject."""
