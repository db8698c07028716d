"""From typed instructions to machine code, and the memory that it works in."""
