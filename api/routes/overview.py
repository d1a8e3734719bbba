"""Summaries that a page needs in one request."""

from api.call import Routes

routes = Routes()
