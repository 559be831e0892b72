"""Turn segmentation datasets into observer-centric saliency data."""
