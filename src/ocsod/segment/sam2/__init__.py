"""The method for quality: SAM 2.1, prompted with boxes."""
