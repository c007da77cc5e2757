"""The clock: schedules, the daily measurement of each run, and notifications."""
