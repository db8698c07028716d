"""The typed tables of an operator's keyed store, and the interpreter's way to their entries."""
