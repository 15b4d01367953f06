"""Views, one file for each kind: the controlled changes to a corpus that experiments compare."""
