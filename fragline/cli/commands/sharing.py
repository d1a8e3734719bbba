"""`fragline shares` and `fragline manifests`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fragline.cli.common import AsJson, duration_option, group, in_loop
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, print_item, print_json, print_table, say
from fragline.client.async_client import AsyncClient
from fragline.errors import FraglineError
from fragline.resources import ManifestSource, ManifestStep, Share

shares = group("Hand a redacted copy to someone outside, by a link that expires.")
manifests = group("Get signed proof of where a file came from, and check it.")

_SHARE: Columns[Share] = {
    "id": lambda each: each["id"],
    "status": lambda each: each["status"],
    "file": lambda each: each["file_id"],
    "recipient": lambda each: each["recipient"],
    "views": lambda each: each["view_count"],
    "expires": lambda each: each["expires_at"],
}
_SHARE_IN_FULL: Columns[Share] = {**_SHARE, "url": lambda each: each["url"]}
_SOURCE: Columns[ManifestSource] = {
    "source": lambda each: each["sha256"],
    "span": lambda each: f"{each['start_ms']}-{each['end_ms']} ms",
    "received": lambda each: each["received_at"],
    "device": lambda each: each.get("device"),
}
_STEP: Columns[ManifestStep] = {
    "step": lambda each: each["type"],
    "models": lambda each: ", ".join(name.partition("@")[0] for name in each["models"]) or None,
    "approval": lambda each: " ".join(map(str, (each["approval"] or {}).values())) or None,
}


@shares.command("create")
@in_loop
async def create_share(
    file_id: Annotated[str | None, typer.Argument(metavar="FILE", help="A copy's id.")] = None,
    clip_id: Annotated[
        str | None,
        typer.Option("--clip", metavar="ID", help="In place of FILE: each camera's newest copy."),
    ] = None,
    expires_in_ms: Annotated[
        int | None, duration_option("How long it works (7d), at most 365d.", "--expires")
    ] = None,
    recipient: Annotated[str | None, typer.Option(metavar="NAME", help="Whom it is for.")] = None,
    allow_download: Annotated[
        bool, typer.Option("--allow-download", help="Offer the file itself, too.")
    ] = False,
    allow_unredacted: Annotated[
        bool, typer.Option("--allow-unredacted", help="Share a FILE that is no redacted copy.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a link that plays a file with no account."""
    if (file_id is None) == (clip_id is None):
        raise typer.BadParameter("Give either FILE or --clip.")
    async with AsyncClient() as client:
        create = partial(
            client.create_share,
            expires_in_ms=expires_in_ms,
            recipient=recipient,
            allow_download=allow_download,
            allow_unredacted=allow_unredacted,
        )
        file_ids = [file_id] if clip_id is None else await _copies_of(client, clip_id)
        made = [await create(str(each)) for each in file_ids]
    if as_json:
        print_json(made[0] if clip_id is None else {"data": made, "next_cursor": None})
        return
    for share in made:
        say(f"Share {share['id']} works until {share['expires_at']}.")
        print(share["url"])


async def _copies_of(client: AsyncClient, clip_id: str) -> list[str]:
    clip, found = await client.get_clip(clip_id), []
    if clip["status"] != "ready":
        raise FraglineError(f"The clip is {clip['status'].replace('_', ' ')}, and not ready.")
    for part in (each for each in clip["files"] if each["file_id"]):
        copies = await client.list_files(source_file_id=part["file_id"], status="ready", limit=1)
        if not copies["data"]:
            cause = f"File {part['file_id']} of the clip has no redacted copy yet."
            raise FraglineError(f"{cause} Run a pipeline that makes one, and approve its review.")
        found.append(copies["data"][0]["id"])
    return found


@shares.command("list")
@listing(_SHARE)
async def list_shares(
    client: AsyncClient, file_id: Annotated[str | None, typer.Option("--file", metavar="ID")] = None
) -> Pages[Share]:
    """List links, newest first."""
    return partial(client.list_shares, file_id=file_id)


@shares.command("get")
@in_loop
async def get_share(share_id: str, as_json: AsJson = False) -> None:
    """Show a link, and how often it was viewed."""
    async with AsyncClient() as client:
        print_item(await client.get_share(share_id), _SHARE_IN_FULL, as_json)


@shares.command("revoke")
@in_loop
async def revoke_share(share_id: str, as_json: AsJson = False) -> None:
    """Stop a link from working, at once."""
    async with AsyncClient() as client:
        print_item(await client.revoke_share(share_id), _SHARE, as_json)


@manifests.command("get")
@in_loop
async def get_manifest(file_id: Annotated[str, typer.Argument(metavar="FILE")]) -> None:
    """Print a file's manifest in full. It names the device, the vehicle and the reviewer."""
    async with AsyncClient() as client:
        print_json(await client.get_file_manifest(file_id))


@manifests.command("key")
@in_loop
async def get_key() -> None:
    """Print the server's public key, for whoever checks its manifests."""
    async with AsyncClient() as client:
        print((await client.get_manifest_key())["public_key"])


@manifests.command("check")
def check(
    manifest: Annotated[Path, typer.Argument(readable=False)],
    video: Annotated[Path, typer.Argument(readable=False)],
    public_key: Annotated[
        str | None, typer.Option(metavar="K", help="The signer's key, or a file that holds it.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check that a video and its manifest are as they were signed. It needs no server."""
    from fragline.manifests import MAX_MANIFEST_BYTES, check_manifest  # which is slow to import

    try:
        if public_key and Path(public_key).is_file():
            public_key = Path(public_key).read_text("utf-8-sig", "replace")
        with manifest.open("rb") as file:
            checked = check_manifest(file.read(MAX_MANIFEST_BYTES + 1), video, public_key)
    except OSError as error:
        raise FraglineError(f"{error.filename} cannot be read: {error.strerror}.") from None
    if as_json:
        print_json(checked)
    else:
        print(f"The video and the manifest are as they were signed at {checked['signed_at']}.\n")
        print_table(checked["chain"]["sources"], _SOURCE)
        if checked["chain"]["steps"]:
            print()
            print_table(checked["chain"]["steps"], _STEP)
    if public_key is None:
        say(
            f"Anyone can sign a manifest. This one's key is {checked['public_key']}. "
            "To know who signed it, get their key from them and give it as --public-key.",
            "yellow",
        )
