"""The two pages that a link can show. They load nothing but the link's own video. No I/O."""

import base64
import hashlib
from datetime import UTC, datetime
from html import escape

from store.database.schema import ShareRow

_STYLE = """
body { font: 1rem/1.5 system-ui, sans-serif; margin: 0 auto; max-width: 60rem; padding: 1rem }
h1 { font-size: 1.25rem; overflow-wrap: anywhere }
video { background: #000; display: block; max-height: 75vh; width: 100% }
a { display: inline-block; margin-right: 1.5rem; padding: .6rem 0 }
"""
# A player would go on with what it has buffered after the link has ended.
_SCRIPT = """
setInterval(async () => {
  const answer = await fetch(location.href, { method: "HEAD" }).catch(() => null);
  if (answer?.status === 404) location.reload();
}, 2000);
"""


def _source_of(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_POLICY = (
    "default-src 'none'; media-src 'self'; connect-src 'self'; img-src data:",
    f"style-src {_source_of(_STYLE)}; script-src {_source_of(_SCRIPT)}",
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex, nofollow",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _page(title: str, body: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{_STYLE}</style>
<main>{body}</main>
</html>
"""


GONE = _page(
    "This link does not work",
    """
<h1>This link does not work</h1>
<p>It may have expired, been withdrawn, or been cut short. Ask whoever sent it for a new one.</p>
""",
)


def player_page(share: ShareRow, token: str) -> str:
    """Its links are relative, so that it works under any path of a proxy."""
    title = f"Video for <bdi>{escape(share.recipient)}</bdi>" if share.recipient else "Shared video"
    until = datetime.fromtimestamp(share.expires_at_ms / 1000, UTC)
    download = f'<a href="{token}/download">Download the video</a>' * share.allows_download
    controls = "" if share.allows_download else ' controlslist="nodownload"'
    return _page(
        "Shared video",
        f"""
<h1>{title}</h1>
<video src="{token}/video" controls playsinline preload="metadata"{controls}></video>
<p>{download}<a href="{token}/manifest">Download its signed manifest</a></p>
<p>This link works until {until.day} {until:%B %Y, %H:%M} UTC. Each view is recorded.</p>
<script>{_SCRIPT}</script>
""",
    )
