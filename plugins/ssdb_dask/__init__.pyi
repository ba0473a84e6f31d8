from .factory import mapper as mapper
from .factory import sharded as sharded
