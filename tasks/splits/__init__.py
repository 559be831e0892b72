"""Giving each photo a split, which it keeps in every later build."""
