"""The evidence about each model, as pages."""
