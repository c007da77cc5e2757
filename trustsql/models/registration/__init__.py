"""Takes in a model that was fitted elsewhere, and proves that it gives the same answers here."""
