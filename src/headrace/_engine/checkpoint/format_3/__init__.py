"""The migration of format 3, which the first release wrote."""
