from .schemas.errors import OcsodError as OcsodError
