"""Help with fairness checks: a language model for words, and SQL for every number."""
