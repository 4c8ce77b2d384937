"""What the notebooks, the terminal and CI show of a run."""
