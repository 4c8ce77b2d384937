"""Verdicts from metrics. Pure: no input or output."""
