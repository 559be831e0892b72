"""The method: categorize a scene, write texts for its targets, read them blind, and verify the rest."""
