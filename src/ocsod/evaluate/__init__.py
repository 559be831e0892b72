"""Scoring folders, releases and the agent."""
