"""Checks on one trial. Pure: no input or output."""
