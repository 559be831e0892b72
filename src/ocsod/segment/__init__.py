"""Masks from boxes, with GrabCut or SAM 2."""
