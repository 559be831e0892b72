"""Turn segmentation datasets into observer-centric saliency data.

`__init__.pyi` lists the public names. Each is imported on first use, so `import ocsod` is quick. Every other
import path is private.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
