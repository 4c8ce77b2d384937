"""Tables and analyses that explain a run."""
