"""One file an operator, and the fusing of a chain into one loop."""
