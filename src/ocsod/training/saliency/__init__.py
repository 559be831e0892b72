"""Saliency models that learn from boxes: training on a release's pseudo-labels, and predicting maps."""
