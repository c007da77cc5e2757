"""The parts of `diagnose`. Each compares a run's rows with the baseline's."""
