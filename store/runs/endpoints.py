"""Users' own services, as they are registered. One never changes, but for being archived."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, select

from fragline.definitions import Step
from fragline.errors import Refusal
from store.database import Reader, Transaction, present
from store.database.schema import EndpointRow, endpoints
from store.paging import PageRequest, RowPage, read_page

_NAMED = (
    select(endpoints)
    .where(endpoints.c.org_id == bindparam("org_id"))
    .where(
        (endpoints.c.id == bindparam("id_or_name")) | (endpoints.c.name == bindparam("id_or_name"))
    )
    .order_by(endpoints.c.archived_at_ms.is_not(None), endpoints.c.id.desc())
    .limit(1)
)


def create_endpoint(tx: Transaction, org_id: str, columns: Mapping[str, Any]) -> EndpointRow:
    if not tx.insert_missing(
        endpoints, [{**columns, "org_id": org_id, "created_at_ms": tx.now_ms}]
    ):
        raise Refusal("endpoint_name_taken")
    return get_endpoint(tx, org_id, columns["id"])


def get_endpoint(reader: Reader, org_id: str, endpoint_id: str) -> EndpointRow:
    found = reader.first(EndpointRow, select(endpoints).filter_by(id=endpoint_id, org_id=org_id))
    if found is None:
        raise Refusal("endpoint_not_found")
    return found


def list_endpoints(
    reader: Reader, org_id: str, page: PageRequest, include_archived: bool
) -> RowPage[EndpointRow]:
    query = select(endpoints).filter_by(org_id=org_id)
    query = query if include_archived else query.filter_by(archived_at_ms=None)
    return read_page(reader, EndpointRow, query, endpoints.c.id, page)


def archive_endpoint(tx: Transaction, org_id: str, endpoint_id: str) -> EndpointRow:
    if get_endpoint(tx, org_id, endpoint_id).archived_at_ms is None:
        tx.update(endpoints, endpoint_id, archived_at_ms=tx.now_ms)
    return get_endpoint(tx, org_id, endpoint_id)


def find_endpoint(reader: Reader, org_id: str, id_or_name: str) -> EndpointRow | None:
    """Find an endpoint by its id or its name. A name stands for the last one that had it."""
    return reader.first(EndpointRow, _NAMED, org_id=org_id, id_or_name=id_or_name)


def endpoint_id_of(reader: Reader, org_id: str, step: Step) -> str:
    """Return the endpoint that a step calls now. Its definition was checked to name one."""
    given: str | None = step.options.get("endpoint_id")
    return given or present(find_endpoint(reader, org_id, step.options["endpoint"])).id


def archived_error(endpoint_id: str) -> dict[str, str]:
    message = f"Endpoint {endpoint_id} is archived. Run a version that names another."
    return {"code": "endpoint_not_found", "message": message}
