"""Certificates and tokens for tests that need no real site."""

import base64
import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding

PEM = serialization.Encoding.PEM


def certificate(name="localhost", hours=24):
    """A self-signed one and its key, as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    period = now - timedelta(days=2), now + timedelta(hours=hours)
    signed = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, *period)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return signed.public_bytes(PEM), key.private_bytes(PEM, *form)


def base64url(data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def jwt(key=None, **claims):
    signed = f"{base64url({'alg': 'RS256', 'kid': 'test', 'typ': 'JWT'})}.{base64url(claims)}"
    signature = key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()) if key else b"none"
    return f"{signed}.{base64url(signature)}"
