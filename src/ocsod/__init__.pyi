from .launch import build as build
from .schemas.errors import OcsodError as OcsodError
from .schemas.summary import Summary as Summary
from .segment.api import masks_from_boxes as masks_from_boxes

__version__: str
