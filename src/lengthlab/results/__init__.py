"""A finished run as data: its scores, outputs, intervals and verdicts."""
