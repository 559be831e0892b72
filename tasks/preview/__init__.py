"""The preview: a few photos of a build through every model stage, and one page that shows them."""
