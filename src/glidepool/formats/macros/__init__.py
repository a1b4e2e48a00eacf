"""The macro language that HTCondor's submit and configuration files share."""

from glidepool.formats.macros.reader import Reader, Statement
from glidepool.formats.macros.source import Invalid, Lines, Where, located
from glidepool.formats.macros.table import Definition, Macros

__all__ = ["Definition", "Invalid", "Lines", "Macros", "Reader", "Statement", "Where", "located"]
