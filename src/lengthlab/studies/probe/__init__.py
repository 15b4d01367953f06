"""A probe: chosen models, decoded on their test sets as they are and with sentences joined."""
