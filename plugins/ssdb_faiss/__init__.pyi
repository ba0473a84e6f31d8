from .factory import approximate as approximate
from .factory import index as index
from .stored import Index as Index
