state.backend.type: filesystem
state.backend.async: false
