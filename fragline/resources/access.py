"""Keys, tokens, links and the audit log."""

from typing import Any, Literal, NotRequired, TypedDict

from fragline.resources.common import AuditAction, KeyScope, Permission, ReviewStatus, ShareStatus


class UrlToken(TypedDict):
    """`opens` is `everything`, `playback`, `content`, `tracks`, `frames`, or a clip's span."""

    token: str
    expires_at: str
    opens: str


class UploadToken(TypedDict):
    token: str
    expires_at: str


class ApiKey(TypedDict):
    id: str
    name: str
    scope: KeyScope
    streams: list[str]
    pipelines: list[str]
    redacted_only: bool
    created_at: str
    expires_at: str | None
    last_used_at: str | None  # to within a minute
    revoked_at: str | None
    key: NotRequired[str]  # only when it is created


class Session(TypedDict):
    key_id: str
    name: str
    organization: str
    scope: KeyScope
    permissions: list[Permission]
    expires_at: str


class Share(TypedDict):
    """A link to one file. Only a key that may make links is shown its `url`."""

    id: str
    url: str | None
    status: ShareStatus
    file_id: str
    recipient: str | None
    allow_download: bool
    view_count: int
    last_viewed_at: str | None
    created_by: str
    created_at: str
    expires_at: str
    revoked_at: str | None


class ManifestSource(TypedDict):
    """A recording, and the span of it that was used. A link's manifest has no optional field."""

    sha256: str | None  # null if it is still arriving, or was deleted before it was hashed
    start_ms: int
    end_ms: int
    received_at: str
    is_excerpt: bool  # its device cut it from a longer recording, and the hash is of that cut
    file_id: NotRequired[str]
    filename: NotRequired[str]
    device: NotRequired[str | None]
    stream: NotRequired[str | None]
    camera: NotRequired[str | None]
    recorded_at: NotRequired[str | None]


class ManifestApproval(TypedDict):
    decision: ReviewStatus
    decided_at: str | None
    decided_by: NotRequired[str | None]


class ManifestStep(TypedDict):
    """A step of a pipeline, or the cutting of a clip. `sha256` is that of the file that it made."""

    type: str
    pipeline_digest: str | None
    models: list[str]
    approval: ManifestApproval | None
    sha256: str | None
    step_key: NotRequired[str]
    run_id: NotRequired[str]


class ManifestChain(TypedDict):
    sources: list[ManifestSource]
    steps: list[ManifestStep]  # the earliest first


class ManifestKey(TypedDict):
    algorithm: Literal["Ed25519"]
    public_key: str  # base64 of DER, as between the lines of a PEM file


class Manifest(ManifestKey):
    """`signature` is over all other fields, as the canonical JSON of RFC 8785."""

    format: Literal["fragline-manifest-1"]
    sha256: str
    byte_size: int
    duration_ms: int | None
    is_redacted: bool
    chain: ManifestChain
    signed_at: str
    signature: str
    file_id: NotRequired[str]
    filename: NotRequired[str]


class AuditEntry(TypedDict):
    """`actor` is a key's name. With no `key_id`, it is the part of Fragline that acted."""

    id: str
    at: str
    action: AuditAction
    actor: str
    key_id: str | None
    address: str | None
    file_id: str | None
    filename: str | None
    source_file_id: str | None  # of the file that this one was made from
    details: dict[str, Any]


class Allowance(TypedDict):
    open_uploads: int
    max_open_uploads: int
    stored_bytes: int
    max_stored_bytes: int
    max_requests_per_s: float


class Usage(TypedDict):
    organization: Allowance
    key: Allowance
    key_name: str
