"""Review records: finding and listing them."""

from collections.abc import Mapping

from sqlalchemy import select

from fragline.errors import Refusal
from store.database import Reader
from store.database.schema import ReviewRow, reviews
from store.paging import PageRequest, RowPage, matching, read_page


def get_review(reader: Reader, org_id: str, review_id: str) -> ReviewRow:
    found = reader.first(ReviewRow, select(reviews).filter_by(id=review_id, org_id=org_id))
    if found is None:
        raise Refusal("review_not_found")
    return found


def list_reviews(
    reader: Reader, org_id: str, page: PageRequest, filters: Mapping[str, str]
) -> RowPage[ReviewRow]:
    return read_page(reader, ReviewRow, matching(reviews, org_id, filters), reviews.c.id, page)


def decision_of(review: ReviewRow) -> str | None:
    return str(review.status) if review.status in ("approved", "rejected", "expired") else None
