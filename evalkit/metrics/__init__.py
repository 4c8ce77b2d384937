"""Rates and intervals over many trials. Pure: no input or output."""
