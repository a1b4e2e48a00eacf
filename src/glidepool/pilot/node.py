"""The parts of a pilot that its attempts work with."""

from __future__ import annotations

from typing import Callable

from .activation import Condas
from .apptainer import Apptainer
from .cache import Cache
from .cargo import Storage
from .environment import Environments
from .errands import Errands
from .images import Images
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
        environments: Environments,
        apptainer: Apptainer | None,
    ) -> None:
        self.loop, self.server, self.trees, self.launcher = loop, server, trees, launcher
        self.send, self.in_batch = send, in_batch
        self.scratches = Scratches(loop, root)
        self.cache = Cache(Storage(loop, trees, root, methods), server, cache_bytes)
        self.sampler = Sampler(loop, trees)
        self.stagers, self.harvesters = Workers(loop, 4), Workers(loop, 8)
        self.environments, self.apptainer = environments, apptainer
        errands = Errands(loop, trees, launcher, root)
        self.condas = Condas(errands, environments.site)
        self.images = Images(loop, errands, apptainer, cache_bytes // 1024) if apptainer else None
        self.machine_ad = ""
