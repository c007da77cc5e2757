"""Tuned forms of the what-if primitive for many trial values of the same features."""
