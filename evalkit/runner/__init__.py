"""Takes a suite or a stored run through the flow: planning, calling, resuming and re-scoring."""
