"""Data ablation: do the rows that fail a check matter to the model?"""
