"""One module for each part of satrnn that has results to show."""
