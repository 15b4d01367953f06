"""The systems and test slices that each kind of study needs."""
