"""Was the model right? Joins runs to their outcomes, and judges them."""
