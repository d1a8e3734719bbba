"""Pipelines and their versions."""

from functools import lru_cache

import orjson
from sqlalchemy import Text, bindparam, select, type_coerce

from fragline.definitions import Definition
from fragline.errors import Refusal
from fragline.resources import Rollout
from store.database import Reader, Transaction, select_as
from store.database.rows import JsonObject
from store.database.schema import PipelineRow, VersionRow, pipelines, versions
from store.files.listing import stream_fits
from store.ids import new_id
from store.paging import PageRequest, RowPage, read_page

MAX_ROLLOUTS = 100

_promoted = versions.alias("promoted")


class Pipeline(PipelineRow):
    """A pipeline with its latest version, and its promoted one."""

    digest: str
    definition: JsonObject
    version_created_at_ms: int
    promoted_digest: str
    promoted_definition: JsonObject
    promoted_created_at_ms: int

    def version_for(self, stream: str | None) -> int:
        """Return the version that a run of that stream uses if it names none."""
        fitting = (
            each["version"] for each in self.rollouts or () if stream_fits(stream, each["stream"])
        )
        return next(fitting, self.promoted_version)


_WITH_VERSIONS = (
    select_as(
        Pipeline,
        pipelines,
        versions,
        version_created_at_ms=versions.c.created_at_ms,
        **{f"promoted_{c.name}": c for c in _promoted.c["digest", "definition", "created_at_ms"]},
    )
    .join(
        versions,
        (versions.c.pipeline_id == pipelines.c.id)
        & (versions.c.version == pipelines.c.latest_version),
    )
    .join(
        _promoted,
        (_promoted.c.pipeline_id == pipelines.c.id)
        & (_promoted.c.version == pipelines.c.promoted_version),
    )
)
_REMEMBERED_RUNS = 4096
_of_runs: dict[str, Definition] = {}
_DEFINITION_TEXT = select(type_coerce(versions.c.definition, Text)).where(
    versions.c.pipeline_id == bindparam("pipeline_id"), versions.c.version == bindparam("version")
)


def create_pipeline(tx: Transaction, org_id: str, name: str, definition: Definition) -> Pipeline:
    pipeline_id = new_id()
    row = {"id": pipeline_id, "org_id": org_id, "name": name, "created_at_ms": tx.now_ms}
    if not tx.insert_missing(pipelines, [row | {"latest_version": 1, "promoted_version": 1}]):
        raise Refusal("pipeline_name_taken")
    _insert_version(tx, pipeline_id, 1, definition)
    return get_pipeline(tx, org_id, pipeline_id)


def get_pipeline(reader: Reader, org_id: str, pipeline_id: str) -> Pipeline:
    found = reader.first(
        Pipeline, _WITH_VERSIONS.where(pipelines.c.id == pipeline_id, pipelines.c.org_id == org_id)
    )
    if found is None:
        raise Refusal("pipeline_not_found")
    return found


def find_pipeline(reader: Reader, org_id: str, id_or_name: str) -> Pipeline:
    """Find a pipeline by its id, or else by its name, which an archived one has given up."""
    own = _WITH_VERSIONS.where(pipelines.c.org_id == org_id)
    found = reader.first(Pipeline, own.where(pipelines.c.id == id_or_name.lower())) or reader.first(
        Pipeline, own.where(pipelines.c.name == id_or_name, pipelines.c.archived_at_ms.is_(None))
    )
    if found is None:
        raise Refusal("pipeline_not_found", f"No pipeline has the id or name {id_or_name!r}.")
    return found


def list_pipelines(
    reader: Reader, org_id: str, page: PageRequest, include_archived: bool, name: str | None
) -> RowPage[Pipeline]:
    query = _WITH_VERSIONS.where(pipelines.c.org_id == org_id)
    if not include_archived:
        query = query.where(pipelines.c.archived_at_ms.is_(None))
    if name is not None:
        query = query.where(pipelines.c.name == name)
    return read_page(reader, Pipeline, query, pipelines.c.id, page)


def archive_pipeline(tx: Transaction, org_id: str, pipeline_id: str) -> Pipeline:
    if get_pipeline(tx, org_id, pipeline_id).archived_at_ms is None:
        tx.update(pipelines, pipeline_id, archived_at_ms=tx.now_ms)
    return get_pipeline(tx, org_id, pipeline_id)


def get_active_pipeline(reader: Reader, org_id: str, pipeline_id: str) -> Pipeline:
    pipeline = get_pipeline(reader, org_id, pipeline_id)
    if pipeline.archived_at_ms is not None:
        raise Refusal("pipeline_archived")
    return pipeline


def _lock_active(tx: Transaction, org_id: str, pipeline_id: str) -> Pipeline:
    tx.exists(select(pipelines.c.id).filter_by(id=pipeline_id).with_for_update(key_share=True))
    return get_active_pipeline(tx, org_id, pipeline_id)


def create_version(
    tx: Transaction, org_id: str, pipeline_id: str, definition: Definition, promotes: bool = True
) -> tuple[VersionRow, bool]:
    """Return the version with this digest, and whether it is new. Only a new one is promoted."""
    number = _lock_active(tx, org_id, pipeline_id).latest_version + 1
    same_digest = select(versions).filter_by(pipeline_id=pipeline_id, digest=definition.digest)
    if known := tx.first(VersionRow, same_digest):
        return known, False
    _insert_version(tx, pipeline_id, number, definition)
    tx.update(pipelines, pipeline_id, latest_version=number)
    if promotes:
        promote_version(tx, org_id, pipeline_id, number)
    return tx.one(VersionRow, same_digest), True


def promote_version(
    tx: Transaction, org_id: str, pipeline_id: str, number: int, stream: str | None = None
) -> Pipeline:
    """Make this the version that a run uses if it names none: in these streams, or in all."""
    pipeline = _lock_active(tx, org_id, pipeline_id)
    get_version(tx, org_id, pipeline_id, number)
    if stream is None:
        tx.update(pipelines, pipeline_id, promoted_version=number, rollouts=None)
        return get_pipeline(tx, org_id, pipeline_id)
    others = [each for each in pipeline.rollouts or () if each["stream"] != stream]
    rollouts = [Rollout(stream=stream, version=number), *others]
    while rollouts and rollouts[-1]["version"] == pipeline.promoted_version:
        rollouts.pop()  # which changes nothing
    if len(rollouts) > MAX_ROLLOUTS:
        message = (
            f"A pipeline has at most {MAX_ROLLOUTS} rollouts. Use patterns, or promote for all."
        )
        raise Refusal("invalid_request", message)
    tx.update(pipelines, pipeline_id, rollouts=rollouts or None)
    return get_pipeline(tx, org_id, pipeline_id)


def _insert_version(tx: Transaction, pipeline_id: str, number: int, definition: Definition) -> None:
    row = {"pipeline_id": pipeline_id, "version": number, "created_at_ms": tx.now_ms}
    tx.insert(versions, [row | {"digest": definition.digest, "definition": definition.normal_form}])


def get_version(reader: Reader, org_id: str, pipeline_id: str, number: int) -> VersionRow:
    get_pipeline(reader, org_id, pipeline_id)
    found = reader.first(
        VersionRow, select(versions).filter_by(pipeline_id=pipeline_id, version=number)
    )
    if found is None:
        raise Refusal("pipeline_version_not_found")
    return found


def list_versions(
    reader: Reader, org_id: str, pipeline_id: str, page: PageRequest
) -> RowPage[VersionRow]:
    get_pipeline(reader, org_id, pipeline_id)
    query = select(versions).filter_by(pipeline_id=pipeline_id)
    return read_page(reader, VersionRow, query, versions.c.version, page)


def load_definition(reader: Reader, pipeline_id: str, version: int) -> Definition:
    text = reader.value(_DEFINITION_TEXT, pipeline_id=pipeline_id, version=version)
    if text is None:
        raise Refusal("pipeline_version_not_found")
    return _definition_of(text)


def definition_of_run(reader: Reader, run_id: str, pipeline_id: str, version: int) -> Definition:
    """Return a run's definition."""
    # Kept by the run's id, as a version's number is used again if its transaction fails.
    if (definition := _of_runs.get(run_id)) is None:
        if len(_of_runs) >= _REMEMBERED_RUNS:
            _of_runs.clear()
        definition = _of_runs[run_id] = load_definition(reader, pipeline_id, version)
    return definition


@lru_cache(maxsize=256)
def _definition_of(text: str) -> Definition:
    return Definition(orjson.loads(text))
