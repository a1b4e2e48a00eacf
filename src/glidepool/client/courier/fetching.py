"""Storing the inputs that were not stored at submit, now that a job needs them."""

from __future__ import annotations

import errno

from glidepool.client.connection import Connection
from glidepool.client.inputs import BadInput, Changed, Listing, NoRoom, Uploader
from glidepool.model.api import Input
from glidepool.model.courier import Fetch, Fetched


def fetch_inputs(connection: Connection, fetches: list[Fetch]) -> list[Fetched]:
    uploader = Uploader(connection)
    results = []
    for fetch in fetches:
        uploader.fetch = fetch.cluster, fetch.round, fetch.path, fetch.stamp
        try:
            results.append(Fetched(fetch, _store(uploader, fetch)))
        except NoRoom as error:
            results.append(Fetched(fetch, waits=error.waits, error=str(error), errno=error.errno))
        except BadInput as error:
            results.append(Fetched(fetch, error=str(error), errno=error.errno))
    uploader.flush()
    return results


def _store(uploader: Uploader, fetch: Fetch) -> Input:
    listing = Listing(fetch.path)
    if not fetch.stamp:
        return uploader.store_latest(listing)
    try:
        if listing.stamp == fetch.stamp:
            return uploader.store(listing)
    except Changed:
        pass
    cause = "it has changed since submit. Releasing the job takes it as it is now"
    raise BadInput(fetch.path, cause, errno.ESTALE)
