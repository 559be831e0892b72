"""Scoring folders of predicted masks."""
