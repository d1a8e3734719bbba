"""Users' own services, as they are registered. One never changes, but for being archived."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import select

from fragline.errors import Refusal
from store.database import Reader, Transaction
from store.database.schema import EndpointRow, endpoints
from store.paging import PageRequest, RowPage, read_page


def create_endpoint(tx: Transaction, org_id: str, columns: Mapping[str, Any]) -> EndpointRow:
    tx.insert(endpoints, [{**columns, "org_id": org_id, "created_at_ms": tx.now_ms}])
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


def which_are_active(reader: Reader, org_id: str, ids: Collection[str]) -> dict[str, bool]:
    """Return whether each endpoint is active. Those the organization lacks are left out."""
    query = select(endpoints.c.id, endpoints.c.archived_at_ms).filter_by(org_id=org_id)
    rows = reader.all(tuple[str, int | None], query.where(endpoints.c.id.in_(ids))) if ids else ()
    return {endpoint_id: archived_at_ms is None for endpoint_id, archived_at_ms in rows}


def archived_error(endpoint_id: str) -> dict[str, str]:
    message = f"Endpoint {endpoint_id} is archived. Run a version that names another."
    return {"code": "endpoint_not_found", "message": message}
