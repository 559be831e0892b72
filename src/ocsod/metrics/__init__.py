"""Scores of masks and of fixation maps, as functions of arrays."""
