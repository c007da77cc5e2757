"""Records runs, keeps their rows, and removes those rows on request."""
