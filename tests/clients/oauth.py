"""Usage: oauth.py TEAM_FILE

Given only the URL, the official Python client discovers, registers, signs in, refreshes and calls tools.
"""

import asyncio
import json
import sys
from pathlib import Path

import httpx2
from loop import IDENTITY, Json, call
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthToken,
)
from pydantic import AnyUrl


class Storage:
    tokens: OAuthToken | None = None
    registration: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.registration

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.registration = client_info


async def sign_in_and_refresh(team: Json) -> None:
    answers: list[httpx2.URL] = []

    async def consent(url: str) -> None:
        async with httpx2.AsyncClient(trust_env=False) as browser:
            await browser.post(f"{team['url']}/sign-in", data=team["person"])
            allowed = await browser.post(url, data={"decision": "allow", "org": team["org"]})
        answers.append(httpx2.URL(allowed.headers["location"]))

    async def callback() -> AuthorizationCodeResult:
        return AuthorizationCodeResult.model_validate(dict(answers[0].params))

    url, storage = f"{team['url']}/mcp", Storage()
    redirect = AnyUrl("http://localhost:8123/callback")
    metadata = OAuthClientMetadata(client_name=IDENTITY.name, redirect_uris=[redirect])
    auth = OAuthClientProvider(url, metadata, storage, consent, callback)
    async with (
        httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), client_info=IDENTITY) as client,
    ):
        stored = await call(client, "remember", {"content": "Python signs in."})
        before = storage.tokens
        auth.context.token_expiry_time = 1
        found = await call(client, "recall", {"query": "does Python sign in?"})
    assert found["results"][0]["id"] == stored["id"], found
    assert before and storage.tokens and storage.tokens.refresh_token != before.refresh_token
    assert len(answers) == 1, answers
    print("The Python client signed in and refreshed.")


if __name__ == "__main__":
    asyncio.run(sign_in_and_refresh(json.loads(Path(sys.argv[1]).read_text())))
