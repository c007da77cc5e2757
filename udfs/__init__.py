"""The code that runs on each batch of rows. It imports no database and no scikit-learn."""
