"""The kinds of study, one folder for each, and what they share."""
