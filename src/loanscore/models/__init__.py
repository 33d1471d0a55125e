"""Terms, the solver, inference and the specification search."""
