"""Signing in with a token or a one-time link, and signing out."""

from fastapi import APIRouter, Request, Response

from protem.api.routing import Ctx
from protem.console.rendering import redirect, render
from protem.console.signin import cookies
from protem.console.signin.session import Session, enter, local_page, own_form, recognise
from protem.domain.errors import ProtemError
from protem.operations import sessions
from protem.operations.context import Context

router = APIRouter()


async def signin_page(
    request: Request, ctx: Context, page: str | None, error: ProtemError | None = None
) -> Response:
    return render(
        request,
        "signin/signin.html",
        error.status if error else 200,
        session=await recognise(request, ctx),
        next=local_page(page),
        problem=error.message if error else None,
        oidc=bool(ctx.settings.oidc_issuer),
        url=ctx.settings.url,
    )


@router.get("/signin")
async def show_signin(request: Request, ctx: Ctx) -> Response:
    return await signin_page(request, ctx, request.query_params.get("next"))


@router.post("/signin")
async def sign_in_with_token(request: Request, ctx: Ctx) -> Response:
    page = request.query_params.get("next")
    try:
        form = await own_form(request, ctx)
        page = form.get("next", page)
        opened = await sessions.open_with_token(ctx, form.get("token", ""))
    except ProtemError as error:
        return await signin_page(request, ctx, page, error)
    return await enter(request, ctx, opened, page)


@router.get(sessions.LINK_PATH + "/{secret}")
async def show_link(request: Request, ctx: Ctx, secret: str) -> Response:
    """Spends nothing, since chat and mail programs open links to preview them."""
    try:
        link = await sessions.find_link(ctx, secret)
    except ProtemError as error:
        return await signin_page(request, ctx, None, error)
    person = (await ctx.view()).org.people.get(link.name)
    display_name = person.display_name if person else None
    return render(request, "signin/link.html", name=link.name, display_name=display_name)


@router.post(sessions.LINK_PATH + "/{secret}")
async def sign_in_with_link(request: Request, ctx: Ctx, secret: str) -> Response:
    try:
        await own_form(request, ctx)
        opened, page = await sessions.open_with_link(ctx, secret)
    except ProtemError as error:
        return await signin_page(request, ctx, None, error)
    return await enter(request, ctx, opened, page)


@router.post("/signout")
async def sign_out(request: Request, ctx: Ctx, _: Session) -> Response:
    await sessions.close(ctx, cookies.read(request, ctx.settings, "session"))
    response = redirect("/signin")
    cookies.clear(response, ctx.settings, "session")
    return response
