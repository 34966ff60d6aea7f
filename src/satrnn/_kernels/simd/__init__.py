"""Vector code on raw pointers, built once for each back end. table.pxd is its interface."""
