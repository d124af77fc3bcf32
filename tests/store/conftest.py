import pytest

from protem.store.opening import migrate, open_database


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """Where there is no schema yet, on each kind of database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store/protem.db"
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
async def store(url):
    await migrate(url)
    database = await open_database(url)
    yield database
    await database.close()
