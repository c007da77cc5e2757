"""Makes and manages versions of a model, and loads their predictors."""
