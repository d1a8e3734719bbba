"""Review records: finding and listing them."""

from collections.abc import Mapping

from sqlalchemy import select

from fragline.errors import Refusal
from store.database import Reader, Record
from store.database.schema import reviews
from store.paging import PageRequest, RowPage, matching, read_page


def get_review(reader: Reader, org_id: str, review_id: str) -> Record:
    found = reader.first(select(reviews).filter_by(id=review_id, org_id=org_id))
    if found is None:
        raise Refusal("review_not_found")
    return found


def list_reviews(
    reader: Reader, org_id: str, page: PageRequest, filters: Mapping[str, str]
) -> RowPage:
    return read_page(reader, matching(reviews, org_id, filters), reviews.c.id, page)


def decision_of(review: Record) -> str | None:
    return str(review.status) if review.status in ("approved", "rejected", "expired") else None
