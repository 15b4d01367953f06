"""How measures, decoders, views and losses are registered: ours and the user's alike."""
