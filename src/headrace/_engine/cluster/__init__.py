"""Jobs on Ray, which places and supervises their processes. Records flow over our own sockets."""
