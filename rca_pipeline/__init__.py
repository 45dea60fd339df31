"""Measure whether a language model can find the root cause of a cloud incident.

The public API is listed in `__init__.pyi`. Each name is imported when it is first used.
"""

import os

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Nothing leaves the machine unasked. These libraries read their switch when first imported.
os.environ["GX_ANALYTICS_ENABLED"] = "false"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
