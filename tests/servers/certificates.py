"""A self-signed certificate for 127.0.0.1, which serves as authority, server and client."""

import subprocess
from pathlib import Path
from typing import NamedTuple

STORE_PASSWORD = "store-secret"


class Certificates(NamedTuple):
    certificate: Path
    key: Path
    key_and_certificate: Path
    pkcs12: Path


def make_certificates(folder):
    files = Certificates(*(folder / name for name in ("ca.pem", "key.pem", "both.pem", "both.p12")))
    _openssl(
        "req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=tests",
        *("-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", files.key, "-out", files.certificate),
    )
    files.key_and_certificate.write_text(files.key.read_text() + files.certificate.read_text())
    _openssl(
        f"pkcs12 -export -passout pass:{STORE_PASSWORD}",
        *("-in", files.key_and_certificate, "-out", files.pkcs12),
    )
    return files


def _openssl(words, *arguments):
    subprocess.run(["openssl", *words.split(), *arguments], check=True, capture_output=True)
