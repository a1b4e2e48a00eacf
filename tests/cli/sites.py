"""A pool whose sites are local processes, driven through the `glidepool` command."""

import tomli_w
from cli.commands import Glidepool
from processes import eventually

_BRISK = {"kind": "local", "max_pilots": 1, "idle_exit": "60s", "poll_interval": 0.2}


class SitePool(Glidepool):
    def __init__(self, tmp_path, home):
        super().__init__(tmp_path / "work", home)
        home.mkdir(0o700, exist_ok=True)
        self.settings = home / "pool.toml"
        self._scratch = tmp_path / "scratch"
        self._scratch.mkdir()

    def configure(self, pool=(), **sites):
        common = _BRISK | {"work_dir": str(self._scratch)}
        tables = {"pool": dict(pool), "sites": {name: common | s for name, s in sites.items()}}
        self.settings.write_text(tomli_w.dumps(tables))

    def up(self, pool=(), **sites):
        self.configure(pool, **sites)
        return self("up")

    def site(self, name):
        return next(site for site in self.json("site list") if site["name"] == name)

    def until_it_says(self, line, text):
        return eventually(lambda: text in (said := self(line).stdout) and said)
