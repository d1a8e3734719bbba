"""Each table, and the class of its rows. A change here needs a migration, as a test checks."""

from store.database.schema.common import *  # noqa: F403
from store.database.schema.of_access import *  # noqa: F403
from store.database.schema.of_clips import *  # noqa: F403
from store.database.schema.of_control import *  # noqa: F403
from store.database.schema.of_files import *  # noqa: F403
from store.database.schema.of_findings import *  # noqa: F403
from store.database.schema.of_installation import *  # noqa: F403
from store.database.schema.of_runs import *  # noqa: F403
