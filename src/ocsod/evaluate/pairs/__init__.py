"""Pairs of an instruction and a mask as the truth: those of a release, and those of another lab."""
