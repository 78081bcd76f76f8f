"""One user's memories: the shared engine, and the shape of each mode."""
