"""Where the services of this checkout live, and how Fragline reaches them."""

import json
import random
import secrets
import socket
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

STATE = Path(__file__).resolve().parents[1] / ".services"
USER = BUCKET = "fragline"

_RECORD = STATE / "site.json"
_LISTENERS = ("postgres", "minio", "kafka", "kafka_sasl", "kafka_mtls", "kafka_controller")


@dataclass(frozen=True)
class Site:
    root: str
    ports: dict[str, int]
    password: str

    @classmethod
    def create(cls) -> Self:
        # Outside the checkout, which the user that PostgreSQL runs as may not be able to enter.
        root = Path(tempfile.mkdtemp(prefix="fragline-services-", dir="/var/tmp"))
        root.chmod(0o711)
        ports = dict(zip(_LISTENERS, free_ports(len(_LISTENERS)), strict=True))
        return cls(str(root), ports, secrets.token_hex(12))

    @classmethod
    def load(cls) -> Self | None:
        site = cls(**json.loads(_RECORD.read_bytes())) if _RECORD.exists() else None
        return site if site and Path(site.root).exists() else None

    def save(self) -> None:
        STATE.mkdir(mode=0o700, exist_ok=True)
        _RECORD.write_text(json.dumps(asdict(self)))

    def path(self, name: str) -> Path:
        return Path(self.root, name)

    def program(self, name: str) -> Path:
        return self.path("programs/bin") / name

    def address(self, listener: str) -> str:
        return f"127.0.0.1:{self.ports[listener]}"

    def database_url(self, name: str = "postgres") -> str:
        return f"postgresql://{USER}:{self.password}@{self.address('postgres')}/{name}"

    @property
    def variables(self) -> dict[str, str]:
        return {
            "FRAGLINE_DATABASE_URL": self.database_url(),
            "FRAGLINE_SECRET_KEY": self.password,
            "FRAGLINE_KAFKA": self.address("kafka"),
            "FRAGLINE_S3_URL": f"s3://{BUCKET}/media",
            "AWS_ENDPOINT_URL": f"http://{self.address('minio')}",
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": self.password,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


def free_ports(count: int) -> list[int]:
    """Below those of outgoing connections, so that a stopped service gets its own back."""
    ports: list[int] = []
    for port in random.sample(range(20_000, 32_000), 1000):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.append(port)
        if len(ports) == count:
            break
    return ports
