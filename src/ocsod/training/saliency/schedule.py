"""How long a run is, and what changes on the way."""

import math
from dataclasses import dataclass

from ocsod.schemas.config.training import Recipe

EPOCHS, FEWEST_STEPS, MOST_STEPS = 8, 300, 4_000
WARMUP = 0.05
DECAY, DECAY_EPOCHS = 0.9, 20


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    photos: int

    @property
    def steps(self) -> int:
        recipe = self.recipe
        steps = math.ceil((recipe.epochs or EPOCHS) * self.photos / recipe.batch_size)
        return recipe.steps or (steps if recipe.epochs else min(max(steps, FEWEST_STEPS), MOST_STEPS))

    @property
    def epochs(self) -> float:
        return self.steps * self.recipe.batch_size / self.photos

    def learning_rate(self, step: int) -> float:
        """For the update after `step` earlier ones."""
        if self.recipe.schedule == "step":
            share = DECAY ** (step * self.recipe.batch_size // self.photos // DECAY_EPOCHS)
        else:
            share = min((step + 1) / self.steps / WARMUP, (1 - step / self.steps) / (1 - WARMUP), 1)
        return self.recipe.learning_rate * share

    def correction(self, step: int) -> float:
        """It rises over the middle half of the run: before that, the model knows less than its labels."""
        return self.recipe.correction * min(max(2 * step / self.steps - 0.5, 0), 1)

    def is_due(self, step: int, times: int) -> bool:
        """True for `times` evenly spaced steps, of which the last step is one."""
        return step * times // self.steps > (step - 1) * times // self.steps
