"""How SQL is spelled, and how it is run."""
