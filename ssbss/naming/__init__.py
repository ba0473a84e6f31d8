"""Naming outputs after the enrolled voices that speak in them."""

from .listener import Listener
from .prints import attachments, index
from .turns import named
from .voices import Named, Voices

__all__ = ["Listener", "Named", "Voices", "attachments", "index", "named"]
