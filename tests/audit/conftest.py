import pytest

from protem import sample
from protem.local import access
from protem.local.initialise import initialised
from protem.settings import Settings
from tests.audit.site import Site


@pytest.fixture(params=["sqlite", "postgresql"])
async def site(request, tmp_path, temporal):
    """A new store with the sample organisation. No worker runs on it."""
    on_postgres = request.param == "postgresql"
    settings = Settings(
        data_dir=tmp_path / "data",
        database_url=request.getfixturevalue("postgres").create_database() if on_postgres else None,
        temporal_address=temporal.address,
        temporal_task_queue="nobody-works-here",
        rate_limit=10**6,
    )
    async with initialised(settings, sample_url=sample.UPSTREAMS_URL) as ctx:
        yield Site(ctx, access.read(settings.data_dir).tokens)
