"""Compiled kernels that compute margins, and their changes when a feature is set to typical."""
