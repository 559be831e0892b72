"""Training models on a release."""
