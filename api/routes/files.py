"""Finding and deleting files."""

from aiohttp import web

from api import views
from api.call import FOR_UPLOADERS, Call, Routes
from api.paging import Paged, list_reply
from api.replies import json_reply
from fragline.resources import FileStatus
from scheduler import control
from store import files

routes = Routes()


class _Listing(Paged):
    status: FileStatus | None = None


@routes.on("GET", "/files")
async def list_files(call: Call) -> web.Response:
    query = call.query(_Listing)
    page = await call.database.read(files.list_files, call.org_id, query.by_text(), query.status)
    return list_reply(map(views.file, page.rows), page)


@routes.on("GET", "/files/{file_id}", FOR_UPLOADERS)
async def get_file(call: Call) -> web.Response:
    file = await call.database.read(files.get_file, call.org_id, call.id("file"))
    return json_reply(views.file(file))


@routes.on("POST", "/files/{file_id}/delete")
async def delete_file(call: Call) -> web.Response:
    """Should the blobs outlast the rows, asking again removes them, as does the sweep."""
    file = await call.database.write(control.delete_file, call.org_id, call.id("file"))
    await call.services.store.blobs.delete_file(file.id)
    return json_reply(views.file(file))
