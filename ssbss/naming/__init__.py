"""Naming outputs after the enrolled voices that speak in them."""

from .listener import Listener, Named
from .voices import Voices

__all__ = ["Listener", "Named", "Voices"]
