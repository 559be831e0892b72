"""Polygons painted in the way of LISA's reader: each one's edge, and then its inside."""

import cv2
import numpy as np


def painted(polygons, shape):
    mask = np.zeros(shape[:2], np.uint8)
    for points in polygons:
        ring = np.array([points], np.int32)
        cv2.polylines(mask, ring, True, 1, 1)
        cv2.fillPoly(mask, ring, 1)
    return mask == 1
