"""Derives what is wrong now from the stored evidence and the current settings."""
