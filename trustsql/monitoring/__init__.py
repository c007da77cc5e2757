"""The commands that check a model in use: drift, accuracy, thresholds and fairness."""
