"""NorduGrid ARC compute elements, through REST 1.0. See docs/sites/arc.md."""

from glidepool.sites.arc.adapter import Arc
from glidepool.sites.arc.description import ArcSettings

__all__ = ["ADAPTER", "Arc", "ArcSettings"]

ADAPTER = Arc
