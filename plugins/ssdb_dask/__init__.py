"""ssdb on a Dask cluster: a mapper for jobs, and exact search over resident shards."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
