"""Scoring folders of saliency maps against recorded fixations."""
