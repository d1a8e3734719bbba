"""HLS and DASH of a file."""

from api.call import Routes

routes = Routes()
