state.backend.type: jobmanager
