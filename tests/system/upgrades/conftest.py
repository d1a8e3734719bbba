import pytest

from tests.system.upgrades.releases import is_in_clone, unpack


@pytest.fixture(scope="session")
def code_of(tmp_path_factory):
    """The variables that select a commit's code. With None, the working tree's."""
    unpacked = {None: {}}

    def code_of(commit):
        if commit not in unpacked:
            if not is_in_clone(commit):
                pytest.skip(f"needs the commit {commit}; run git fetch --unshallow")
            unpacked[commit] = unpack(commit, tmp_path_factory.mktemp(commit))
        return unpacked[commit]

    return code_of
