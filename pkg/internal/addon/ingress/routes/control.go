package routes

// Socket is where the proxy takes its table from the daemon: PUT / with the table's digest in the header ETag. HEAD / shows that of the one it serves.
const Socket = "/run/nodeinit-proxy/control.sock"
