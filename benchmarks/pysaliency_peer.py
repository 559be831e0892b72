"""The peer of `benchmarks.fixations`: pysaliency, called as the MIT/Tuebingen benchmark calls it.

It prints a job's scores and CPU seconds. It needs a Python environment of its own:

    python3.11 -m venv peer
    peer/bin/pip install 'numpy<2' 'setuptools<80' 'scipy<1.14' 'pandas<2.3' scikit-learn cython wheel torch
    peer/bin/pip install --no-build-isolation 'numpy<2' pysaliency==0.2.22
"""

import csv
import json
import sys
import time
from functools import cached_property
from pathlib import Path

import numpy as np
import pysaliency
from PIL import Image
from pysaliency.baseline_utils import CrossvalidatedBaselineModel, GoldModel
from pysaliency.models import ShuffledAUCSaliencyMapModel, ShuffledBaselineModel
from pysaliency.saliency_map_models import (
    BluringSaliencyMapModel,
    DensitySaliencyMapModel,
    FullShuffledNonfixationProvider,
)
from pysaliency.utils import average_values

EPSILON = 2.2204e-16


class Peer:
    def __init__(self, job: dict) -> None:
        self.job = job
        with Path(job["fixations"]).open() as file:
            rows = list(csv.DictReader(file))
        self.names = sorted({row["image"] for row in rows})
        self.stimuli = pysaliency.Stimuli([np.array(Image.open(Path(job["photos"], n))) for n in self.names])
        x, y, subjects = (np.array([float(row[key]) for row in rows]) for key in ("x", "y", "subject"))
        # Its KDEs divide by the size and multiply back, which moves some whole positions to the pixel before.
        x, y = x + 1e-9, y + 1e-9
        photos = np.array([self.names.index(row["image"]) for row in rows])
        self.fixations = pysaliency.Fixations.create_without_history(x, y, photos, subjects.astype(int))
        self.ids = list(self.stimuli.stimulus_ids)

    def load(self, stimulus) -> np.ndarray:
        name = self.names[self.ids.index(pysaliency.datasets.get_image_hash(stimulus))]
        return np.load(Path(self.job["maps"], name).with_suffix(".npy"))

    def plain(self) -> dict:
        model = type(
            "Maps", (pysaliency.SaliencyMapModel,), {"_saliency_map": lambda _, each: self.load(each)}
        )()
        return self.scores(model, model, model, sim=True)

    def density(self) -> dict:
        model = type("Densities", (pysaliency.Model,), {"_log_density": lambda _, each: self.load(each)})()
        return self.probabilistic(model, ShuffledBaselineModel(model, self.stimuli, library="numpy"))

    def centre_bias(self) -> dict:
        return self.probabilistic(self.centre, self.centre)

    def gold_joint(self) -> dict:
        return self.probabilistic(self.gold(self.fixations), self.centre)

    def gold_held_out(self) -> dict:
        values = {key: np.empty(len(self.fixations.x)) for key in ("ig", "auc", "sauc", "nss")}
        negatives = FullShuffledNonfixationProvider(self.stimuli, self.fixations)

        def elsewhere(_, fixations, index):
            return negatives.nonfixations_for_image(fixations.n[index])

        for subject in np.unique(self.fixations.subjects):
            own = self.fixations.subjects == subject
            gold, data = self.gold(self.fixations[~own]), (self.stimuli, self.fixations[own])
            values["ig"][own] = gold.information_gains(*data, self.centre)
            values["auc"][own] = DensitySaliencyMapModel(gold).AUCs(*data)
            values["sauc"][own] = ShuffledAUCSaliencyMapModel(gold, self.centre).AUCs(*data, elsewhere)
            values["nss"][own] = DensitySaliencyMapModel(gold).NSSs(*data)
        return {key: average_values(each, self.fixations, "image") for key, each in values.items()}

    @cached_property
    def centre(self) -> pysaliency.Model:
        bandwidth, share = self.job["centre_bias"]
        kde = CrossvalidatedBaselineModel(self.stimuli, self.fixations, bandwidth, eps=0, caching=False)
        return with_uniform(kde, share)

    def gold(self, fixations) -> pysaliency.Model:
        bandwidth, share = self.job["gold"]
        return with_uniform(GoldModel(self.stimuli, fixations, bandwidth, eps=0, keep_aspect=True), share)

    def probabilistic(self, model, own_centre_bias) -> dict:
        """Without SIM, whose map pysaliency optimises by SGD, at far more cost than all the rest."""
        density = DensitySaliencyMapModel(model)
        blurred = BluringSaliencyMapModel(density, self.job["sigma"], mode="constant")
        return {
            "ig": model.information_gain(self.stimuli, self.fixations, self.centre, average="image"),
            **self.scores(density, ShuffledAUCSaliencyMapModel(model, own_centre_bias), blurred, sim=False),
        }

    def scores(self, at_fixations, shuffled, blurred, sim: bool) -> dict:
        data = self.stimuli, self.fixations
        empirical = pysaliency.FixationMap(*data, kernel_size=self.job["sigma"])
        regularised = {"log_regularization": EPSILON, "quotient_regularization": EPSILON}
        return {
            "auc": at_fixations.AUC(*data, average="image"),
            "sauc": shuffled.AUC(*data, average="image", nonfixations="shuffled"),
            "nss": at_fixations.NSS(*data, average="image"),
            "cc": blurred.CC(self.stimuli, empirical),
            "kldiv": blurred.image_based_kl_divergence(
                self.stimuli, empirical, minimum_value=0, **regularised
            ),
            **({"sim": blurred.SIM(self.stimuli, empirical)} if sim else {}),
        }


def with_uniform(kde: pysaliency.Model, share: float) -> pysaliency.Model:
    """Its own `eps` is mixed into raw counts, so it is no share."""
    return pysaliency.MixtureModel([kde, pysaliency.UniformModel()], weights=[1 - share, share])


def main() -> None:
    job = json.loads(sys.argv[1])
    peer = Peer(job)
    pysaliency.numba_utils.fill_fixation_map(
        np.zeros((1, 1)), np.zeros((1, 2), int)
    )  # Compiled off the clock.
    start = time.process_time()
    scores = {model: getattr(peer, model)() for model in job["models"]}
    print(json.dumps({"scores": scores, "seconds": time.process_time() - start}))


if __name__ == "__main__":
    main()
