"""What `protem up` prints once it is ready."""

from protem.operations.context import Context


async def text(ctx: Context, *, with_sample: bool) -> str:
    settings = ctx.settings
    return f"Protem is up at {settings.url}\nTemporal UI: {settings.temporal_ui_url}"
