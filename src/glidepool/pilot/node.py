"""The parts of a pilot that its attempts work with."""

from __future__ import annotations

from typing import Callable

from .cache import Cache
from .cargo import Storage
from .launch import Launcher
from .loop import Loop, Workers
from .methods import Methods
from .sampler import Sampler
from .scratch import Scratches
from .server import Server
from .trees import Trees


class Node:
    def __init__(
        self,
        loop: Loop,
        server: Server,
        trees: Trees,
        launcher: Launcher,
        root: str,
        cache_bytes: int,
        send: Callable[[bytes], None],
        in_batch: bool,
        methods: Methods,
    ) -> None:
        self.loop, self.server, self.trees, self.launcher = loop, server, trees, launcher
        self.send, self.in_batch = send, in_batch
        self.scratches = Scratches(loop, root)
        self.cache = Cache(Storage(loop, trees, root, methods), server, cache_bytes)
        self.sampler = Sampler(loop, trees)
        self.stagers, self.harvesters = Workers(loop, 4), Workers(loop, 8)
        self.machine_ad = ""
