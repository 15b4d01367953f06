"""Models that need no training."""
