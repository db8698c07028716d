"""Reading and writing checkpoints without running their job."""
