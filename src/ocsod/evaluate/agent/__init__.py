"""Scoring the agent, and other methods' masks, on a split of a release."""
