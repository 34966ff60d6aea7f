"""Claims that are tested by changing the run."""
