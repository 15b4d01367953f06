"""From raw text to token arrays, and views of them."""
