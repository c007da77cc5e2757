"""How good predictions are, given their outcomes."""
