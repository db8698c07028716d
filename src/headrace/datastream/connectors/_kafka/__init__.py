"""The parts of the Kafka connector."""
