"""`s3://` URLs in HTCondor's forms, and AWS Signature Version 4."""

from __future__ import annotations

import errno
import hashlib
import hmac
import re
import time
from urllib.parse import quote, urlsplit

from .effort import Trouble
from .keys import Keys
from .web import Authorise

MOST_BYTES = 5 << 30
"""What S3 takes in one PUT."""
_DEFAULT_REGION = "us-east-1"
_UNSIGNED = "UNSIGNED-PAYLOAD"


def locate(url: str, region: str) -> tuple[str, str]:
    """The https address of an object, and its region. The key is taken literally."""
    host, _, key = url.partition("://")[2].partition("/")
    if not host or not key:
        forms = "s3://BUCKET/KEY or s3://HOST/BUCKET/KEY"
        raise Trouble(f"an S3 URL has the form {forms}", errno.EINVAL, hopeless=True)
    if named := re.search(r"(?:^|\.)s3\.([a-z0-9-]+)\.amazonaws\.com$", host):
        region = named[1]
    elif "." not in host and ":" not in host:
        service = f"s3.{region}.amazonaws.com" if region else "s3.amazonaws.com"
        fit_for_dns = re.fullmatch("[a-z0-9-]+", host)
        host, key = (f"{host}.{service}", key) if fit_for_dns else (service, f"{host}/{key}")
    return f"https://{host}/{quote(key)}", region or _DEFAULT_REGION


def signer(keys: Keys, region: str) -> Authorise:
    """A job with no keys asks anonymously, which is enough for a public bucket."""
    key_id, secret = keys.word("s3_key_id"), keys.word("s3_secret")

    def authorise(method: str, chain: list[str]) -> dict[str, str]:
        parts = urlsplit(chain[-1])
        # A redirect with a query carries a signature of its own.
        if not key_id or not secret or parts.scheme != "https" or parts.query:
            return {}
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {"host": parts.netloc, "x-amz-content-sha256": _UNSIGNED, "x-amz-date": stamp}
        names, scope = ";".join(headers), f"{stamp[:8]}/{region}/s3/aws4_request"
        lines = [f"{name}:{value}" for name, value in headers.items()]
        canonical = "\n".join([method, parts.path, "", *lines, "", names, _UNSIGNED])
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        signature = f"AWS4{secret}".encode()
        for step in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{digest}"):
            signature = hmac.digest(signature, step.encode(), "sha256")
        claim = f"Credential={key_id}/{scope}, SignedHeaders={names}, Signature={signature.hex()}"
        return {**headers, "Authorization": f"AWS4-HMAC-SHA256 {claim}"}

    return authorise
