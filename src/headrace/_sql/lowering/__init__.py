"""From a logical plan to the operators of the DataStream API."""
