"""Models: what turns text into ids, and gives the probability of each next token."""
