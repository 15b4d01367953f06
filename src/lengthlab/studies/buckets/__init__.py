"""Variš & Bojar's translation experiments: train on one range of lengths, test on all."""
