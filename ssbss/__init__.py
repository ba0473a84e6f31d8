"""Separate people talking over each other in a multi-microphone recording."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, to keep `--help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
