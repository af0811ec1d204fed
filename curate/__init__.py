"""Pinned, encrypted and auditable toxicity benchmarks.

`__init__.pyi` lists the public names. Each is imported when it is first used, so that
`import curate` loads nothing heavy.
"""

import lazy_loader

from curate.core import telemetry

telemetry.switch_off()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
