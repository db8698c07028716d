"""The stream classes. `headrace.datastream.data_stream` exports them."""
