"""PySODMetrics' scores under our keys, and maps to compare them on."""

import warnings

import cv2
import numpy as np


def soft_map(truth, seed):
    """Like a network's output for that truth: blurred, with blobs missed and invented."""
    noise = np.random.default_rng(seed).normal(size=(8, 8)).astype(np.float32)
    blobs = cv2.resize(noise, truth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    logits = 14 * (cv2.blur(truth, (11, 11)) / np.float32(255) - 0.6 + 0.25 * blobs)
    return (255 / (1 + np.exp(-logits))).round().astype(np.uint8)


def read_grey(path):
    """As PySODMetrics' users do."""
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)


def reference_scores(pairs, weighted=True):
    """`pairs` are a prediction and its truth, each in 256 greys."""
    import py_sod_metrics as sod

    with warnings.catch_warnings(action="ignore"):
        measures = [sod.MAE(), sod.Smeasure(), sod.Fmeasure(), sod.Emeasure()]
        measures += [sod.WeightedFmeasure()] if weighted else []
        for prediction, truth in pairs:
            for measure in measures:
                measure.step(prediction, truth)
        found = {key: value for measure in measures for key, value in measure.get_results().items()}
    scores = {"mae": found["mae"], "s_measure": found["sm"]}
    for letter in "fe":
        curve, adaptive = found[f"{letter}m"]["curve"], found[f"{letter}m"]["adp"]
        scores |= {
            f"mean_{letter}": curve.mean(),
            f"max_{letter}": curve.max(),
            f"adaptive_{letter}": adaptive,
        }
    scores |= {"weighted_f": found["wfm"]} if weighted else {}
    return {key: float(value) for key, value in scores.items()}
