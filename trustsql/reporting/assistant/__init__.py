"""The optional language model that suggests columns and describes fairness checks."""
