"""Real HTCondor pools, from the `htcondor-pool` script. Needs root.

HTCondor is installed on first use, in HTCONDOR_POOL_ROOT if that is set.
"""

import base64
import json
import os
import pwd
import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from sites.real import SOFTWARE, without_the_checkout

SCRIPT = Path(__file__).with_name("htcondor-pool")
ROOT = Path(os.environ.get("HTCONDOR_POOL_ROOT") or SOFTWARE / "htcondor").resolve()
TOOLS = ROOT / "tools"


class CondorPool:
    """Its daemons and jobs all run as one account, which submits by FS authentication."""

    def __init__(self, directory, user):
        self.directory, self.user = directory, pwd.getpwnam(user)
        self.config = directory / "pool/condor_config"

    def knobs(self):
        # condor_tail waits for the starter's first update, by default 8 s after a job starts.
        return ["NUM_CPUS = 8", "STARTER_INITIAL_UPDATE_INTERVAL = 0"]

    def run(self, *command):
        """Runs a command as the pool's account, and returns what it printed."""
        return self.script("run", *command, stdout=subprocess.PIPE, text=True).stdout

    def script(self, action, *arguments, **options):
        pool = {"HTCONDOR_POOL_USER": self.user.pw_name, "HTCONDOR_POOL_ROOT": str(ROOT)}
        command = [*without_the_checkout(SCRIPT), action, self.config.parent, *arguments]
        return subprocess.run(command, env=os.environ | pool, cwd="/", check=True, **options)

    def new_directory(self):
        """For the pool's account, to which pytest's own are closed."""
        path = Path(tempfile.mkdtemp(dir=self.directory))
        os.chown(path, self.user.pw_uid, self.user.pw_gid)
        return path

    @property
    def remote(self):
        """The site settings that address its schedd from outside."""
        address = (self.directory / "pool/state/log/.collector_address").read_text()
        return {
            "kind": "htcondor",
            "schedd": f"{self.user.pw_name}@localhost",
            "collector": re.search(r"127\.0\.0\.1:\d+", address)[0],
            "bin_dir": str(TOOLS),
            "submit_setup": "export CONDOR_CONFIG=/dev/null",
        }


class TokenPool(CondorPool):
    """Like an HTCondor-CE, its schedd speaks TLS and takes nothing but SciTokens.

    `settings` is all that a site needs to submit there with a SciToken, from any account.
    """

    ISSUER = "https://issuer.invalid"
    OTHER_CREDENTIALS = "SCHEDD.SEC_DEFAULT_AUTHENTICATION_METHODS = SCITOKENS, IDTOKENS, SSL"
    """A knob with which it also takes `idtoken()` and `proxy()`."""

    def __init__(self, directory, user):
        super().__init__(directory, user)
        self.secrets = directory / "secrets"
        self.ca_dir = directory / "certificates"
        self.token_file = directory / "scitoken"
        self._key = rsa.generate_private_key(65537, 2048)
        self.secrets.mkdir()
        self._make_certificates()
        self._publish_key()
        (self.secrets / "map").write_text(
            f'SCITOKENS "{self.ISSUER},factory" {user}\nSSL "/CN=factory" {user}\n'
        )
        self.token_file.write_text(self.scitoken())
        self.token_file.chmod(0o600)
        for path in (self.secrets, *self.secrets.rglob("*")):
            os.chown(path, self.user.pw_uid, self.user.pw_gid)

    def knobs(self):
        return [
            *super().knobs(),
            "SCHEDD.SEC_DEFAULT_AUTHENTICATION_METHODS = SCITOKENS",
            "SCHEDD.SEC_READ_AUTHENTICATION = REQUIRED",
            "SCHEDD.SEC_CLIENT_AUTHENTICATION_METHODS = FS",
            f"CERTIFICATE_MAPFILE = {self.secrets}/map",
            f"AUTH_SSL_SERVER_CERTFILE = {self.secrets}/localhost.pem",
            f"AUTH_SSL_SERVER_KEYFILE = {self.secrets}/localhost.key",
            f"AUTH_SSL_SERVER_CADIR = {self.ca_dir}",
            "AUTH_SSL_ALLOW_CLIENT_PROXY = true",
            "SCITOKENS_SERVER_AUDIENCE = localhost",
            f"SEC_SCITOKENS_CACHE = {self.secrets}",
        ]

    @property
    def settings(self):
        return self.remote | {"token_file": str(self.token_file), "ca_dir": str(self.ca_dir)}

    def run(self, *command):
        return super().run(
            "env",
            "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=FS,SCITOKENS",
            f"_CONDOR_AUTH_SSL_CLIENT_CADIR={self.ca_dir}",
            f"_CONDOR_SCITOKENS_FILE={self.secrets}/token",
            *command,
        )

    def scitoken(self, **changes):
        now = int(time.time())
        claims = {"iss": self.ISSUER, "sub": "factory", "aud": "localhost", "ver": "scitoken:2.0"}
        claims |= {"scope": "condor:/READ condor:/WRITE", "jti": "test"}
        claims |= {"iat": now, "nbf": now, "exp": now + 86400} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        header = {"alg": "RS256", "typ": "JWT", "kid": "test"}
        signed = ".".join(_base64(json.dumps(part).encode()) for part in (header, claims))
        signature = self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{_base64(signature)}"

    def wlcg_token(self):
        scope = "compute.read compute.create compute.modify compute.cancel"
        return self.scitoken(ver=None, scope=scope, **{"wlcg.ver": "1.0"})

    def idtoken(self):
        return self.run("condor_token_create", "-identity", f"{self.user.pw_name}@localhost")

    def proxy(self):
        parts = ("proxy.pem", "proxy.key", "factory.pem")
        return "".join((self.secrets / part).read_text() for part in parts)

    def _publish_key(self):
        """The SciTokens library asks an issuer for its keys only if they are not in its cache."""
        modulus = self._key.public_key().public_numbers().n.to_bytes(256, "big")
        key = {"kty": "RSA", "alg": "RS256", "kid": "test", "e": "AQAB", "n": _base64(modulus)}
        never = int(time.time()) + 30 * 86400
        entry = json.dumps({"jwks": {"keys": [key]}, "next_update": never, "expires": never})
        (self.secrets / "scitokens").mkdir()
        with closing(sqlite3.connect(self.secrets / "scitokens/scitokens_cpp.sqllite")) as cache:
            cache.execute("CREATE TABLE keycache (issuer TEXT PRIMARY KEY, keys TEXT)")
            cache.execute("INSERT INTO keycache VALUES (?, ?)", (self.ISSUER, entry))
            cache.commit()
        (self.secrets / "token").write_text(self.scitoken())
        (self.secrets / "token").chmod(0o600)

    def _make_certificates(self):
        def openssl(line):
            command = ["openssl", *line.split()]
            subprocess.run(command, cwd=self.secrets, check=True, capture_output=True)

        def issue(name, subject, options=""):
            files = f"-keyout {name}.key -out {name}.pem"
            openssl(f"req -x509 -newkey rsa:2048 -nodes -days 2 {files} -subj {subject} {options}")

        def by(issuer):
            return f"-CA {issuer}.pem -CAkey {issuer}.key -addext basicConstraints=CA:FALSE"

        issue("ca", "/CN=authority")
        issue("localhost", "/CN=localhost", f"{by('ca')} -addext subjectAltName=DNS:localhost")
        issue("factory", "/CN=factory", by("ca"))
        inherits = "-addext proxyCertInfo=critical,language:id-ppl-inheritAll"
        issue("proxy", "/CN=factory/CN=1", f"{by('factory')} {inherits}")
        self.ca_dir.mkdir()
        (self.ca_dir / "ca.pem").write_bytes((self.secrets / "ca.pem").read_bytes())
        openssl(f"rehash {self.ca_dir}")


@contextmanager
def running_pool(kind=CondorPool, *knobs, user="nobody"):
    with tempfile.TemporaryDirectory(prefix="glidepool-htcondor-", dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        pool = kind(Path(directory), user)
        try:
            pool.script("up", "--tuned", *pool.knobs(), *knobs)
            yield pool
        finally:
            pool.script("down")


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
