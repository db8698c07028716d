"""Change capture from Postgres, through logical replication with `pgoutput`."""
