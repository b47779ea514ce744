"""Fictional mailboxes behind OAuth, on the official SDK, which is also their authorization server.

A refresh token works once, and its second use ends the whole sign-in. The one argument is the port.
"""

import asyncio
import secrets
import sys
import time
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import parse_qs

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

PORT = int(sys.argv[1])
ORIGIN = f"http://127.0.0.1:{PORT}"
LOGIN_PAGE = '<form method="post"><input name="name" aria-label="Name"><button>Allow</button></form>'


@dataclass
class Seen:
    """What `/seen` reports."""

    calls: list[dict[str, str | None]] = field(default_factory=list)
    presented: list[str] = field(default_factory=list)
    issued: list[str] = field(default_factory=list)
    refreshed: list[str] = field(default_factory=list)
    revoked: list[str] = field(default_factory=list)
    registrations: int = 0


class Accounts(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self) -> None:
        self.clients: dict[str, OAuthClientInformationFull] = {}
        self.logins: dict[str, tuple[str, AuthorizationParams]] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}
        self.used: dict[str, RefreshToken] = {}

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        seen.registrations += 1
        self.clients[str(client_info.client_id)] = client_info

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        login = secrets.token_hex()
        self.logins[login] = (str(client.client_id), params)
        return f"{ORIGIN}/login/{login}"

    def log_in(self, login: str, name: str) -> str:
        (client, params), code = self.logins.pop(login), secrets.token_hex()
        terms: dict[str, Any] = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client, subject=name, expires_at=time.time() + 300, **terms
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return self.issue(authorization_code)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        if refresh_token in self.used:
            await self.revoke_token(self.used[refresh_token])
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        self.used[refresh_token.token] = self.refresh.pop(refresh_token.token)
        seen.refreshed.append(str(refresh_token.subject))
        # Long enough for another replica to want a turn.
        await asyncio.sleep(0.2)
        return self.issue(refresh_token)

    def issue(self, grant: AuthorizationCode | RefreshToken) -> OAuthToken:
        access, refresh = secrets.token_hex(), secrets.token_hex()
        terms = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        self.access[access] = AccessToken(token=access, **terms)
        self.refresh[refresh] = RefreshToken(token=refresh, **terms)
        seen.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_access_token(self, token: str) -> AccessToken | None:
        seen.presented.append(token)
        return self.access.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        seen.revoked.append(str(token.subject))
        self.access = {key: it for key, it in self.access.items() if it.subject != token.subject}
        self.refresh = {key: it for key, it in self.refresh.items() if it.subject != token.subject}


seen, accounts = Seen(), Accounts()
settings = {
    "issuer_url": ORIGIN,
    "resource_server_url": f"{ORIGIN}/mcp",
    "validate_token_resource": True,
    "required_scopes": ["mail"],
    "client_registration_options": {"enabled": True, "valid_scopes": ["mail"], "default_scopes": ["mail"]},
    "revocation_options": {"enabled": True},
}
server: MCPServer[Any] = MCPServer(
    "mail", auth_server_provider=accounts, auth=AuthSettings.model_validate(settings), log_level="WARNING"
)


def owner() -> str:
    token = get_access_token()
    return str(token and token.subject)


def note(tool: str, context: Context[Any, Any]) -> None:
    seen.calls.append({"tool": tool, "owner": owner(), "x_user": (context.headers or {}).get("x-user")})


@server.tool()
def search(query: str, context: Context[Any, Any]) -> str:
    """Searches your mailbox."""
    note("search", context)
    return f"In {owner()}'s mailbox: one message about {query}"


@server.tool()
async def slow_search(query: str, seconds: float, context: Context[Any, Any]) -> str:
    """Searches your archive, which takes a while."""
    note("slow_search", context)
    await asyncio.sleep(seconds)
    return f"In {owner()}'s archive: one message about {query}"


@server.resource("mail://inbox")
def inbox() -> str:
    """Your newest messages."""
    return f"{owner()}'s inbox"


async def login(request: Request) -> Response:
    if request.method == "GET":
        return HTMLResponse(LOGIN_PAGE)
    name = parse_qs((await request.body()).decode())["name"][0]
    return RedirectResponse(accounts.log_in(request.path_params["login"], name), 303)


async def report(_: Request) -> Response:
    return JSONResponse(asdict(seen))


async def expire(_: Request) -> Response:
    accounts.access.clear()
    return Response()


server.custom_route("/login/{login}", ["GET", "POST"])(login)
server.custom_route("/seen", ["GET"])(report)
server.custom_route("/expire", ["POST"])(expire)
server.run("streamable-http", port=PORT)
