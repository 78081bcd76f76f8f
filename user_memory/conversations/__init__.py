"""What was said: the history, contexts that quote it, and erasure, which reaches it too."""
