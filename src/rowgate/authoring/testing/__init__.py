"""`test`: runs the cases under a pipeline's `tests`."""
