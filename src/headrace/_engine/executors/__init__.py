"""Where workers run, and the thread that supervises them."""
