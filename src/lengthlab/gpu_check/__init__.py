"""`lengthlab gpu-check`: its steps, how each is run in a process of its own, and its record."""
