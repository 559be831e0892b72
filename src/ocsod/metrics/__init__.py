"""Scoring masks and fixation maps against the truth."""
