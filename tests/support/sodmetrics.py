"""Scores by PySODMetrics, under our keys."""

import warnings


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
