from contextlib import ExitStack

import pytest

from tests.support.browser import chromium, visitor
from tests.support.cast import MAYA


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, up):
    """Opens a page of the shared server as someone who has signed in."""
    with ExitStack() as pages:

        def open_page(path, who=MAYA, on=up, **options):
            page = pages.enter_context(visitor(browser, on.url, **options))
            page.request.post("/signin", form={"token": on.tokens[who]}, max_redirects=0)
            page.goto(path)
            return page

        yield open_page
