# So little memory that nearly all state and timers are on disk.
state.backend.type: rocksdb
state.backend.rocksdb.memory.fixed-per-slot: 64 kb
execution.checkpointing.incremental: true
