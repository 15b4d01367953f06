"""Losses, updates, schedules and resume state."""
