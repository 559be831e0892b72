"""What a referee asks of a release. No model is needed to answer it."""
