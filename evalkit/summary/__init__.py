"""A run in brief: summary.json, and its words for the terminal and CI."""
