"""What runs per batch of rows. Nothing here knows of a database, a catalog or scikit-learn."""
