"""Fetches the programs, from conda-forge and Maven Central, and makes test certificates."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from services.site import Site

_PACKAGES = ("postgresql=18", "minio-server", "openssl", "docker-compose")
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def run(*command: object, **options: Any) -> None:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{words[0]} failed:\n{done.stdout}{done.stderr}")


def check_tools() -> None:
    if missing := [name for name in ("java", "mvn", "micromamba") if not shutil.which(name)]:
        sys.exit(f"The services need Java 17+, Maven and micromamba. Missing: {', '.join(missing)}")


def install(site: Site) -> None:
    channel = ("--override-channels", "-c", "conda-forge")
    run("micromamba", "create", "-y", "-p", site.path("programs"), *channel, *_PACKAGES)
    pom = shutil.copy(Path(__file__).with_name("pom.xml"), site.root)
    jars = (f"-DoutputDirectory={site.path('jars')}", "-DincludeScope=runtime")
    run("mvn", "-q", "-B", "-f", pom, _COPY_JARS, *jars)
    _make_certificates(site)


def _make_certificates(site: Site) -> None:
    """An authority, and one certificate of its signing for both the server and the client."""
    folder = site.path("tls")
    folder.mkdir(mode=0o700)
    request = (site.program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-noenc")
    options = {"cwd": folder, "env": os.environ | {"OPENSSL_CONF": os.devnull}}
    authority = ("basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign")
    run(
        *(*request, "-days", 3650, "-subj", "/CN=tests", "-keyout", "ca.key", "-out", "ca.pem"),
        *(word for each in authority for word in ("-addext", each)),
        **options,
    )
    run(
        *(*request, "-days", 3650, "-subj", "/CN=loopback", "-CA", "ca.pem", "-CAkey", "ca.key"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"),
        **options,
    )
    both = (folder / "key.pem").read_text() + (folder / "cert.pem").read_text()
    (folder / "both.pem").write_text(both)
