"""The function compiler. Importing this package alone does not load LLVM."""
