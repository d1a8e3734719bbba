"""The client's methods for endpoints, reviews, batches, webhooks, keys and the audit log."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, cast

from fragline import resources as r
from fragline.client.routes import BaseRoutes, text_of
from fragline.client.transport import path_of

_AuditFilter = str | datetime | None


class ControlRoutes(BaseRoutes):
    # Endpoints

    async def create_pipeline_endpoint(
        self,
        url: str,
        *,
        name: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_ms: int | None = None,
        callback_timeout_ms: int | None = None,
        max_concurrency: int | None = None,
    ) -> r.PipelineEndpoint:
        """Register an endpoint. Only this answer has its `signing_secret`."""
        limits = {"timeout_ms": timeout_ms, "callback_timeout_ms": callback_timeout_ms}
        body = {"url": url, "headers": dict(headers or {}), "max_concurrency": max_concurrency}
        created = await self._post(
            "/pipeline-endpoints", {"name": name, **body, **limits}, may_repeat=False
        )
        return cast(r.PipelineEndpoint, created)

    async def get_pipeline_endpoint(self, endpoint_id: str) -> r.PipelineEndpoint:
        return cast(r.PipelineEndpoint, await self._get(path_of("pipeline-endpoints", endpoint_id)))

    async def list_pipeline_endpoints(
        self, *, include_archived: bool = False, limit: int | None = None, cursor: str | None = None
    ) -> r.Page[r.PipelineEndpoint]:
        query = {"include_archived": include_archived, "limit": limit, "cursor": cursor}
        return cast(r.Page[r.PipelineEndpoint], await self._get("/pipeline-endpoints", **query))

    def iterate_pipeline_endpoints(
        self, *, include_archived: bool = False
    ) -> AsyncIterator[r.PipelineEndpoint]:
        return self._iterate("/pipeline-endpoints", include_archived=include_archived)

    async def archive_pipeline_endpoint(self, endpoint_id: str) -> r.PipelineEndpoint:
        path = path_of("pipeline-endpoints", endpoint_id, "archive")
        return cast(r.PipelineEndpoint, await self._post(path))

    # Reviews

    async def get_pipeline_review(self, review_id: str) -> r.PipelineReview:
        return cast(r.PipelineReview, await self._get(path_of("pipeline-reviews", review_id)))

    async def get_pipeline_review_renders(self, review_id: str) -> r.ReviewRenders:
        """Return what each render after the review hides, besides the reviewed annotations."""
        path = path_of("pipeline-reviews", review_id, "renders")
        return cast(r.ReviewRenders, await self._get(path))

    async def list_pipeline_reviews(
        self, /, *, limit: int | None = None, cursor: str | None = None, **filters: str | None
    ) -> r.Page[r.PipelineReview]:
        """List reviews, by `status` and `run_id`."""
        page = await self._get("/pipeline-reviews", limit=limit, cursor=cursor, **filters)
        return cast(r.Page[r.PipelineReview], page)

    def iterate_pipeline_reviews(self, /, **filters: str | None) -> AsyncIterator[r.PipelineReview]:
        return self._iterate("/pipeline-reviews", **filters)

    async def approve_pipeline_review(
        self, review_id: str, *, metadata_patch: Mapping[str, Any] | None = None
    ) -> r.PipelineReview:
        """Approve a review."""
        # A patch has `annotations`, and `reviewed_kinds` for kinds with none left.
        path = path_of("pipeline-reviews", review_id, "approve")
        return cast(r.PipelineReview, await self._post(path, {"metadata_patch": metadata_patch}))

    async def reject_pipeline_review(
        self, review_id: str, *, reason: str | None = None
    ) -> r.PipelineReview:
        path = path_of("pipeline-reviews", review_id, "reject")
        return cast(r.PipelineReview, await self._post(path, {"reason": reason}))

    # Batches

    async def create_pipeline_batch(
        self,
        pipeline_id: str,
        runs: Iterable[str | Mapping[str, str]] | None = None,
        *,
        stream: str | None = None,
        camera: str | None = None,
        from_: datetime | str | None = None,
        to: datetime | str | None = None,
        alerts: bool = False,
        version: int | None = None,
        max_in_flight: int | None = None,
        idempotency_key: str | None = None,
    ) -> r.PipelineBatch:
        """Start a batch. Each of `runs` is a file's id, or has `file_id` and `external_id`.

        Without `runs`, it has all recordings that fit `stream`, `camera`, `from_` and `to`.
        """
        entries = runs and [{"file_id": it} if isinstance(it, str) else dict(it) for it in runs]
        footage = {"stream": stream, "camera": camera, "from": text_of(from_), "to": text_of(to)}
        options = {"version": version, "max_in_flight": max_in_flight, "alerts": alerts}
        body = {"pipeline_id": pipeline_id, "runs": entries, **footage, **options}
        return cast(r.PipelineBatch, await self._create("/pipeline-batches", body, idempotency_key))

    async def get_pipeline_batch(self, batch_id: str) -> r.PipelineBatch:
        return cast(r.PipelineBatch, await self._get(path_of("pipeline-batches", batch_id)))

    async def list_pipeline_batches(
        self, *, limit: int | None = None, cursor: str | None = None
    ) -> r.Page[r.PipelineBatch]:
        page = await self._get("/pipeline-batches", limit=limit, cursor=cursor)
        return cast(r.Page[r.PipelineBatch], page)

    def iterate_pipeline_batches(self) -> AsyncIterator[r.PipelineBatch]:
        return self._iterate("/pipeline-batches")

    async def cancel_pipeline_batch(self, batch_id: str) -> r.PipelineBatch:
        return cast(
            r.PipelineBatch, await self._post(path_of("pipeline-batches", batch_id, "cancel"))
        )

    def watch_pipeline_batch(self, batch_id: str) -> AsyncIterator[r.PipelineBatch]:
        """Yield the batch as it is, and again whenever its counts change, until it is completed."""
        read = partial(self.get_pipeline_batch, batch_id)
        return self._watch(read, lambda batch: batch["status"] == "completed")

    async def wait_for_pipeline_batch(self, batch_id: str) -> r.PipelineBatch:
        return [each async for each in self.watch_pipeline_batch(batch_id)][-1]

    # Webhooks

    async def create_webhook(
        self,
        url: str,
        topics: Sequence[str],
        *,
        kinds: Sequence[str] | None = None,
        min_confidence: float | None = None,
        streams: Sequence[str] | None = None,
        cooldown_ms: int | None = None,
    ) -> r.Webhook:
        """Register a webhook. Only this answer has its `signing_secret`.

        The options say which findings raise `finding.created`.
        """
        rule = {"kinds": kinds, "min_confidence": min_confidence, "streams": streams}
        body = {"url": url, "topics": topics, "cooldown_ms": cooldown_ms, **rule}
        return cast(r.Webhook, await self._post("/webhooks", body, may_repeat=False))

    async def get_webhook(self, webhook_id: str) -> r.Webhook:
        return cast(r.Webhook, await self._get(path_of("webhooks", webhook_id)))

    async def list_webhooks(
        self, *, limit: int | None = None, cursor: str | None = None
    ) -> r.Page[r.Webhook]:
        return cast(r.Page[r.Webhook], await self._get("/webhooks", limit=limit, cursor=cursor))

    def iterate_webhooks(self) -> AsyncIterator[r.Webhook]:
        return self._iterate("/webhooks")

    async def delete_webhook(self, webhook_id: str) -> r.Webhook:
        return cast(r.Webhook, await self._delete(path_of("webhooks", webhook_id), False))

    async def list_webhook_deliveries(
        self,
        webhook_id: str,
        *,
        status: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> r.Page[r.WebhookDelivery]:
        path, query = (
            path_of("webhooks", webhook_id, "deliveries"),
            {"limit": limit, "cursor": cursor},
        )
        return cast(r.Page[r.WebhookDelivery], await self._get(path, status=status, **query))

    def iterate_webhook_deliveries(
        self, webhook_id: str, *, status: str | None = None
    ) -> AsyncIterator[r.WebhookDelivery]:
        return self._iterate(path_of("webhooks", webhook_id, "deliveries"), status=status)

    # Keys

    async def create_key(
        self,
        name: str | None = None,
        *,
        scope: r.KeyScope = "full",
        streams: Sequence[str] = (),
        pipelines: Sequence[str] = (),
        expires_at: datetime | str | None = None,
        redacted_only: bool = False,
    ) -> r.ApiKey:
        """Make a key, which only this answer shows.

        `pipelines` limits an `ingest` key, and `redacted_only` a `read` key.
        """
        body = {"name": name, "scope": scope, "streams": streams, "pipelines": pipelines}
        limits = {"expires_at": text_of(expires_at), "redacted_only": redacted_only}
        return cast(r.ApiKey, await self._post("/keys", body | limits, may_repeat=False))

    async def list_keys(
        self, *, limit: int | None = None, cursor: str | None = None
    ) -> r.Page[r.ApiKey]:
        return cast(r.Page[r.ApiKey], await self._get("/keys", limit=limit, cursor=cursor))

    def iterate_keys(self) -> AsyncIterator[r.ApiKey]:
        return self._iterate("/keys")

    async def revoke_key(self, key_id: str) -> r.ApiKey:
        return cast(r.ApiKey, await self._post(path_of("keys", key_id, "revoke")))

    async def get_usage(self, *, key_name: str | None = None) -> r.Usage:
        """Return the usage of the organization, and of a key's name: by default this key's."""
        return cast(r.Usage, await self._get("/usage", key_name=key_name))

    # The audit log

    async def list_audit_entries(
        self, /, *, limit: int | None = None, cursor: str | None = None, **filters: _AuditFilter
    ) -> r.Page[r.AuditEntry]:
        """List audit entries, by `action`, `file_id`, `filename`, `actor`, `since` and `until`."""
        page = await self._get("/audit", limit=limit, cursor=cursor, **filters)
        return cast(r.Page[r.AuditEntry], page)

    def iterate_audit_entries(self, /, **filters: _AuditFilter) -> AsyncIterator[r.AuditEntry]:
        return self._iterate("/audit", **filters)
