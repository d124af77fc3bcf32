"""Alembic migrations. `protem.store.opening.migrate` runs them."""
