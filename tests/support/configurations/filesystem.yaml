state.backend.type: filesystem
