"""The dashboard's pages and files. They hold no data, so they need no key."""

from aiohttp import web

open_routes = web.RouteTableDef()
