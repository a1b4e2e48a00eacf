"""The pool's settings, as `pool.toml` gives them."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct


class Seconds(float):
    """Written as a number of seconds, or with a unit: `"40m"`."""


class Address:
    """Written as `HOST` or `HOST:PORT`."""

    def __init__(self, host: str, port: int = 0) -> None:
        self.host, self.port = host, port

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class PoolSettings(Struct, frozen=True):
    name: str = "glidepool"
    listen: Address = Address("127.0.0.1")
    """For pilots. With no port, a free one is taken and kept across restarts."""
    advertise: Address | None = None
    """Where pilots reach that, if it is somewhere else."""
    lease: Seconds = Seconds(2400)
    max_losses: Annotated[int, Meta(ge=1)] = 20
    expire_unmatched: Seconds | None = None
    work_dir: Annotated[str, Meta(pattern="^/")] | None = None
    """Where the local pilot makes scratch directories. By default the temporary directory."""


class Settings(Struct, frozen=True):
    pool: PoolSettings = PoolSettings()
    concurrency_limits: dict[str, Annotated[float, Meta(ge=0)]] = {}
