"""The JSON that Fragline sends: the API's replies, and its requests to webhooks and endpoints.

The server is checked against these types, as clients can be.
"""

from fragline.resources.access import *  # noqa: F403
from fragline.resources.common import *  # noqa: F403
from fragline.resources.control import *  # noqa: F403
from fragline.resources.endpoint_requests import *  # noqa: F403
from fragline.resources.files import *  # noqa: F403
from fragline.resources.runs import *  # noqa: F403
from fragline.resources.streams import *  # noqa: F403
from fragline.resources.webhook_bodies import *  # noqa: F403
