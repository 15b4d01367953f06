"""One way to make a figure, one way to make a table, and the page that shows them."""
