"""Appending to Iceberg tables. Importing its modules imports pyiceberg."""
