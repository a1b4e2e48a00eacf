"""The directories that sites share, whose files this host need not have."""

from __future__ import annotations

from collections.abc import Iterable
from os.path import normpath


class SharedPaths:
    """Goes by how a path is spelt, and never asks the file system. Paths are absolute."""

    def __init__(self, directories: Iterable[str]) -> None:
        self.directories = sorted(set(map(normpath, directories)))
        longest_first = sorted(self.directories, key=len, reverse=True)
        self._prefixes = {directory.rstrip("/") + "/": directory for directory in longest_first}

    def __bool__(self) -> bool:
        return bool(self.directories)

    def covering(self, path: str) -> str:
        """The longest of the directories that the path is in, or is; empty for none."""
        if self._prefixes:
            inside = normpath(path) + "/"
            for prefix, directory in self._prefixes.items():
                if inside.startswith(prefix):
                    return directory
        return ""

    def unshared(self, names: Iterable[str], folder: str = "") -> list[str]:
        """The names for which `folder + name` is this host's to provide."""
        if not self._prefixes:
            return list(names)
        return [name for name in names if not self.covering(folder + name)]

    def any_starts_with(self, text: str) -> bool:
        return any(directory.startswith(text) for directory in self.directories)

    def listing(self) -> str:
        return ", ".join(self.directories)
