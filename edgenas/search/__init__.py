"""Search strategies. They see genes, objectives and constraints, never networks."""
