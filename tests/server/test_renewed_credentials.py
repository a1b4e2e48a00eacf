"""A credential is read again every few minutes, and its old readings do not pile up."""

import hashlib
from contextlib import closing

from glidepool.store.store import Store


def test_only_the_readings_that_attempts_still_need_are_kept(tmp_path):
    with closing(Store(str(tmp_path / "pool.db"), str(tmp_path / "blobs"))) as store:
        digests = {}
        for round, text in {-1: b"spent", -2: b"renewed", -3: b"in use", -4: b"renewed"}.items():
            digest = digests[text] = hashlib.sha256(text).hexdigest()
            store.blobs.add("me", digest, text, now=0)
            file = {"name": "", "mode": 0o600, "size": len(text), "digest": digest}
            store.files.add_fetched(1, round, "/proxy", {"stamp": "s", "files": [file]})
        store.files.drop_renewed(1, "/proxy", keep={-3, -4})
        store.blobs.collect(untouched_since=1)

        assert [r for r in (-1, -2, -3, -4) if store.files.input(1, r, "/proxy")] == [-3, -4]
        kept = {text for text, digest in digests.items() if store.blobs.has("me", digest)}
        assert kept == {b"in use", b"renewed"}
