"""Analyses that explain a run: DataFrames in, a DataFrame out."""
