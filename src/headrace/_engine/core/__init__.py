"""Values, configuration, errors and the interfaces that users implement."""
