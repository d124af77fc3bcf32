"""The egress routes."""

from protem.api.routing import api_router

router = api_router("Egress")
