"""What the connectors for SQL databases share."""
