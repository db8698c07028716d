"""How a running job is found and controlled from outside."""
