"""Batches, updates, schedules and resume state."""
