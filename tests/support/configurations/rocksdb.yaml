state.backend.type: rocksdb
