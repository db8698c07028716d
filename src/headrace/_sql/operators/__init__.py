"""SQL's process functions, which use only the public DataStream API.

Each is written once, and is given small generated functions for what depends on the query. A row is
a tuple. In a stream that takes rows back, the tuple has one more item, which is its kind.
"""
