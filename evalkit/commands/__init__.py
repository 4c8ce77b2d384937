"""The jobs that take a suite or a run through the whole flow."""
