"""The parts of the Postgres sinks. Importing one of them imports psycopg."""
