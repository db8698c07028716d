"""Finding sequences of events, as Flink's CEP library does."""
