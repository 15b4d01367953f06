"""The search algorithms. They see a model only through models/interface.py."""
