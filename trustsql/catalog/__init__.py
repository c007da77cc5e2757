"""Schema `trust`: what trustsql keeps in the user's database."""
