"""Every way a request can be refused, in one table that both sides of the wire share."""

import re
from collections.abc import Sequence
from typing import Literal, Self, TypedDict

IssueCode = Literal[
    "required",
    "unknown_field",
    "invalid_type",
    "invalid_value",
    "out_of_range",
    "duplicate",
    "unknown_step",
    "cycle",
    "not_upstream",
    "not_allowed",
    "too_deep",
    "endpoint_not_found",
    "endpoint_archived",
]


class Issue(TypedDict):
    """One thing wrong with a document, at a dotted path such as `steps.a.needs.0`."""

    path: str
    code: IssueCode
    message: str


# code: (HTTP status, the message when the place that refuses has nothing more exact to say)
ERRORS: dict[str, tuple[int, str]] = {
    "bad_request": (400, "The request could not be read."),
    "digest_required": (400, "Send the body's hash as 'Content-Digest: sha-256=:BASE64:'."),
    "invalid_json": (400, "The body is not JSON."),
    "unauthorized": (401, "Send a valid key as 'Authorization: Bearer KEY'."),
    "forbidden": (403, "A media token only reads the media of its own file. Use a key."),
    "batch_not_found": (404, "No batch has this id."),
    "camera_not_found": (404, "The stream has no camera of this name."),
    "card_not_found": (404, "This device has not reported such a card for this stream."),
    "clip_not_found": (404, "No clip has this id."),
    "endpoint_not_found": (404, "No endpoint has this id."),
    "file_not_found": (404, "No file has this id."),
    "frame_not_found": (404, "That step has no frame at this time. List the run's frames."),
    "attachment_not_found": (404, "The file has no attachment with this id or name."),
    "key_not_found": (404, "No key has this id."),
    "media_not_found": (404, "No media has arrived for this span."),
    "namespace_not_found": (404, "No step writes this namespace."),
    "pipeline_not_found": (404, "No pipeline has this id."),
    "pipeline_version_not_found": (404, "The pipeline has no such version."),
    "request_not_found": (404, "No request for this card's footage has this id."),
    "review_not_found": (404, "No review has this id."),
    "route_not_found": (404, "No such route. The API is under /api/v1."),
    "run_not_found": (404, "No run has this id."),
    "share_not_found": (404, "No share has this id."),
    "step_not_found": (404, "The run has no step with this key."),
    "stream_not_found": (404, "No file or device has come with this stream's name."),
    "track_not_found": (404, "The file has no track with this id."),
    "webhook_not_found": (404, "No webhook has this id."),
    "method_not_allowed": (405, "This route does not take this method."),
    "request_timeout": (408, "The body stopped arriving. Send it again."),
    "card_out_of_step": (409, "The server knows another list of this card. Report all of it."),
    "clip_not_cancellable": (409, "The clip has already finished."),
    "file_deleted": (409, "The file was deleted."),
    "file_failed": (409, "The file failed; its 'error' says why. Upload it again."),
    "file_held": (409, "The file, its source or a copy of it is held. Release the hold first."),
    "file_not_ready": (409, "The file is still arriving. Wait until it is ready."),
    "file_sealed": (409, "The file is sealed and takes no new fragments."),
    "fragment_conflict": (409, "Other bytes are already stored there. Start a new file."),
    "fragment_count_mismatch": (409, "More fragments are stored than 'fragment_count' says."),
    "fragments_missing": (409, "Send the missing fragments, then seal again."),
    "idempotency_conflict": (409, "This Idempotency-Key was used with another body."),
    "init_required": (409, "Send the init segment first."),
    "media_damaged": (409, "Stored bytes of the file were altered. Restore them from a backup."),
    "not_redacted": (
        409,
        "This is no redacted copy. Share a copy, or set 'allow_unredacted' to share it as it is.",
    ),
    "offset_mismatch": (409, "Ask how many bytes the file has, and go on from there."),
    "pipeline_archived": (409, "The pipeline is archived. Create a new one."),
    "pipeline_name_taken": (409, "A pipeline has this name. Add a version to it, or archive it."),
    "endpoint_name_taken": (409, "An endpoint has this name. Archive it, or choose another."),
    "request_closed": (409, "This footage is no longer asked for."),
    "review_conflict": (409, "The review was already decided, with another result."),
    "review_expired": (409, "The review has expired."),
    "review_not_pending": (409, "The review was cancelled with its run."),
    "run_not_cancellable": (409, "The run has already finished."),
    "run_not_retryable": (
        409,
        "Only a run that failed, was cancelled or has failed windows can be retried.",
    ),
    "step_not_waiting": (409, "This attempt is over. Stop working on it."),
    "stream_taken_over": (409, "A newer connection has taken this stream over."),
    "too_far_ahead": (409, "Send the earlier fragments first."),
    "too_many_webhooks": (409, "Delete a webhook first."),
    "upload_method_conflict": (409, "The file is being uploaded in another way."),
    "upload_gone": (410, "The upload was ended or deleted before it was complete."),
    "tus_version_unsupported": (412, "Send 'Tus-Resumable: 1.0.0'."),
    "too_large": (413, "The body is too large."),
    "unsupported_media_type": (415, "Send 'Content-Type: application/offset+octet-stream'."),
    "range_not_satisfiable": (416, "The range lies outside the bytes that have arrived."),
    "digest_mismatch": (422, "The body does not match its Content-Digest. Send it again."),
    "encrypted_media": (422, "The media is encrypted. Send it without DRM."),
    "invalid_definition": (422, "The definition is not valid; see 'issues'."),
    "invalid_mp4": (422, "The body is not valid MP4."),
    "invalid_output": (422, "The output is not valid; see 'issues'."),
    "invalid_request": (422, "The request is not valid; see 'issues'."),
    "no_footage": (422, "Nothing was recorded in this span."),
    "not_fragmented": (
        422,
        "The 'moov' box has no 'mvex'. 'fragline upload' fragments such files.",
    ),
    "proxy_failed": (422, "The server cannot make a proxy of this part of the file."),
    "unsupported_codec": (422, "A track's codec is not supported."),
    "unsupported_edits": (
        422,
        "The edit list joins several parts, which takes a conversion. Send the file whole.",
    ),
    "unsupported_tracks": (422, "A file needs 1-8 tracks, audio or video, and at most one video."),
    "upload_locked": (423, "The upload's state cannot be read now. Try again shortly."),
    "rate_limited": (429, "Too many requests. Wait as 'Retry-After' says."),
    "storage_limit_reached": (429, "No more bytes may be stored. Delete some files."),
    "too_many_uploads": (429, "No more uploads may be open. Seal or delete one."),
    "checksum_mismatch": (460, "The body does not match its Upload-Checksum. Send it again."),
    "internal_error": (500, "The server failed; its log has the cause."),
    "unavailable": (503, "The server cannot reach its storage. Try again shortly."),
    "storage_full": (507, "The server's disk is full. Delete some files, and uploads go on."),
}


class FraglineError(Exception):
    """The root of Fragline's errors. Its text is one line, fit to show to a user."""


class Refusal(FraglineError):
    """Input that breaks a rule. Nothing was changed."""

    def __init__(
        self,
        code: str,
        message: str = "",
        issues: Sequence[Issue] = (),
        file_ids: Sequence[str] = (),
        retry_after_s: int | None = None,
    ) -> None:
        self.code = code
        self.retry_after_s = retry_after_s
        self.file_ids = list(file_ids)
        self.status, default_message = ERRORS[code]
        self.message = message or default_message
        self.issues = list(issues)
        super().__init__(code, self.message, self.issues, self.file_ids)

    def __str__(self) -> str:
        return self.message


class PipelineApiError(FraglineError):
    """The server answered with an error."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        issues: Sequence[Issue] = (),
        file_ids: Sequence[str] = (),
        retry_after_s: float | None = None,
    ) -> None:
        self.status = status
        self.code = code
        self.message = message
        self.issues = list(issues)
        self.file_ids = list(file_ids)
        self.retry_after_s = retry_after_s
        super().__init__(status, code, message, self.issues, self.file_ids, retry_after_s)

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class ServerUnreachableError(FraglineError):
    """No answer came from the server."""


class MediaError(FraglineError):
    """A local video cannot be read or uploaded."""

    code: str | None = None  # as the server would refuse it
    cause: str = ""  # the message without the video's name

    @classmethod
    def about(cls, name: str, cause: str, code: str) -> Self:
        error = cls(f"{name}: {cause} ({code})")
        error.code, error.cause = code, cause
        return error


class SignatureError(FraglineError):
    """A request's signature is missing, stale or wrong."""


class ManifestError(FraglineError):
    """A manifest, or the video that it is checked against, is not as it was signed."""


class EndpointError(FraglineError):
    """Raise it in a python step or an endpoint's function, to fail the attempt with this reason."""

    def __init__(self, message: str, code: str | None = None, retryable: bool = False) -> None:
        self.code = code
        self.retryable = retryable
        super().__init__(message)

    @property
    def valid_code(self) -> str | None:
        return self.code if re.fullmatch(r"[a-z][a-z0-9_]{0,63}", self.code or "") else None
