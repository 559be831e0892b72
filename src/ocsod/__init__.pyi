from .launch import build as build
from .schemas.errors import OcsodError as OcsodError
from .schemas.summary import Summary as Summary
from .segment.api import masks_from_boxes as masks_from_boxes

__version__: str
from .agent.api import Agent as Agent
from .agent.api import AgentResult as AgentResult
from .dataset.reading import Release as Release
from .dataset.reading import ReleaseRows as ReleaseRows
from .metrics.fixation_scores import score_fixations as score_fixations
from .metrics.mask_scores import MaskScores as MaskScores
from .metrics.mask_scores import score_mask as score_mask
from .training.saliency.prediction import SaliencyModel as SaliencyModel
