"""The commands that need the server's code. Each imports it when run, so the others start fast."""

from api.commands import custody, documents, keys, run, serve
from fragline.cli.common import group

app = group()
app.command()(run.run)
app.command()(serve.serve)
app.command()(custody.verify)
app.command()(custody.backup)
app.command()(custody.restore)
app.command()(documents.openapi)
app.command()(documents.schema)
app.add_typer(keys.app, name="keys")
