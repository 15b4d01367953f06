"""A file for each kind of model. Planning imports them all, so they import torch only lazily."""
