"""A real ARC CE for tests, and an issuer of tokens that it accepts."""

import time
from contextlib import contextmanager

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from sites.https import serving
from sites.pki import base64url, jwt
from sites.real import free_ports, running_site


@contextmanager
def running_arc(slurm=None):
    """Yields the site's variables. Jobs go to `slurm`, a running Slurm site, or are forked.

    A forked job gets no SIGTERM when it is cancelled, and its children live on.
    """
    env = {"SITE_TOKEN_ISSUER": f"https://localhost:{free_ports(1)}", "SITE_INFO_PERIOD": "20"}
    if slurm:
        env["SLURM_CONF"] = slurm["SLURM_CONF"]
    with running_site("arc", env) as site:
        yield site | env


def arc_settings(site):
    """The keys that reach a running site, for `pool.toml` or `ArcSettings`."""
    return {
        "kind": "arc",
        "url": site["ARC_SITE_URL"],
        "proxy": site["X509_USER_PROXY"],
        "ca_dir": site["X509_CERT_DIR"],
        "partition": site["ARC_SITE_QUEUE"],
    }


@pytest.fixture(scope="module")
def arc_site():
    """With a Slurm of its own behind it."""
    with running_site("slurm", {"SITE_KILL_WAIT": "3"}) as slurm, running_arc(slurm) as site:
        yield site


def new_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@contextmanager
def token_issuer(site):
    """Yields a function that makes a token, by default with the key that the issuer publishes."""
    url, published = site["SITE_TOKEN_ISSUER"], new_key()
    modulus = base64url(published.public_key().public_numbers().n.to_bytes(256))
    pages = {
        "/.well-known/openid-configuration": {"issuer": url, "jwks_uri": f"{url}/keys"},
        "/keys": {"keys": [{"kty": "RSA", "kid": "test", "use": "sig", "n": modulus, "e": "AQAB"}]},
    }

    def issue(key=published):
        now = int(time.time())
        return jwt(key, iss=url, sub="factory", aud="arc", nbf=now - 60, exp=now + 3600)

    pki, port = f"{site['SITE_DIR']}/pki", int(url.rpartition(":")[2])
    with serving(lambda r: (200, pages[r.path]), f"{pki}/hostcert.pem", f"{pki}/hostkey.pem", port):
        yield issue
