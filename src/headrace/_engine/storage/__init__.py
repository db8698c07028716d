"""Files, behind one small interface."""
