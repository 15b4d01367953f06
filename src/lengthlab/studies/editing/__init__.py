"""Variš & Bojar's string editing: train on one range of lengths, test on three."""
