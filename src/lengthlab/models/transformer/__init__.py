"""Our own Transformer, and how it is stored."""
