"""The engine. Private: nothing here is promised to stay."""
