from .schemas.errors import OcsodError as OcsodError
from .segment.api import masks_from_boxes as masks_from_boxes
