"""From Python functions to typed instructions. None of this loads LLVM."""
