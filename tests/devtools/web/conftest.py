from contextlib import ExitStack

import pytest

from tests.devtools.web.site import Site


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """Shared, so a test picks names of its own."""
    with Site(tmp_path_factory.mktemp("site")) as shared:
        yield shared


@pytest.fixture
def start_site(tmp_path_factory):
    with ExitStack() as running:
        yield lambda *args, **options: running.enter_context(
            Site(tmp_path_factory.mktemp("site"), *args, **options)
        )
