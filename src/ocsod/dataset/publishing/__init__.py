"""Turn a release into the folder that others get, and restore the photos that such a folder lacks."""
