"""Models, their data, and running one on the other."""
