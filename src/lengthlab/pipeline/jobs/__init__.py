"""The body of each workflow rule."""
