"""Usage: loop.py TEAM_FILE

The steps of loop.ts, with the official Python client.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation, TextContent

REVISION = "2026-07-28"
IDENTITY = Implementation(name="teamlore-python-check", version="1.0.0")
FACT = "Warm the price cache before switching traffic, or checkout times out for the first minute."
QUESTION = "why does checkout hang right after we move traffic?"

Json = dict[str, Any]


def http_client(key: str) -> httpx2.AsyncClient:
    # The server is on loopback, so the environment's proxy settings must not apply.
    headers = {"Authorization": f"Bearer {key}"}
    return httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False)


@asynccontextmanager
async def connect(url: str, key: str) -> AsyncIterator[Client]:
    async with http_client(key) as http:
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        async with Client(transport, client_info=IDENTITY) as client:
            assert client.protocol_version == REVISION, client.protocol_version
            assert client.instructions, "the server has no instructions"
            yield client


async def tool_names(client: Client) -> list[str]:
    return [tool.name for tool in (await client.list_tools()).tools]


async def call(client: Client, name: str, arguments: Json, *, is_error: bool = False) -> Json:
    result = await client.call_tool(name, arguments)
    exchange = f"{name} {arguments} gave {result}"
    assert result.is_error == is_error, exchange
    assert len(result.content) == 1 and isinstance(result.content[0], TextContent), exchange
    reply: Json = json.loads(result.content[0].text)
    return reply


async def assert_lacks_scope(client: Client, name: str, arguments: Json) -> None:
    problem = await call(client, name, arguments, is_error=True)
    assert problem["code"] == "insufficient_scope" and problem["detail"], problem


async def recall(client: Client, **filters: str) -> list[Json]:
    results: list[Json] = (await call(client, "recall", {"query": QUESTION, **filters}))["results"]
    return results


async def author_client(url: str, key: str, memory_id: str) -> str | None:
    async with http_client(key) as http:
        response = await http.get(f"{url}/v1/memories/{memory_id}")
    client: str | None = response.raise_for_status().json()["author"].get("client")
    return client


async def run_loop(url: str, keys: dict[str, str]) -> None:
    async with (
        connect(url, keys["agent"]) as agent,
        connect(url, keys["teammate"]) as teammate,
        connect(url, keys["reviewer"]) as reviewer,
    ):
        agent_tools = await tool_names(agent)
        assert "remember" in agent_tools and "review" not in agent_tools, agent_tools
        stored = await call(agent, "remember", {"content": FACT})
        memory_id = stored["id"]

        confirmation = {"id": memory_id, "version": stored["version"], "status": "confirmed"}
        await assert_lacks_scope(agent, "review", confirmation)
        indirectly = {"operation": "review", "arguments": confirmation}
        await assert_lacks_scope(agent, "execute", indirectly)

        found = [(it["id"], it["content"], it["status"]) for it in await recall(teammate)]
        assert found[:1] == [(memory_id, FACT, "draft")], found
        too_early = await recall(teammate, status="confirmed")
        assert too_early == [], too_early

        assert "review" in await tool_names(reviewer), "the reviewer is not shown `review`"
        await call(reviewer, "review", confirmation)
        confirmed = [(it["id"], it["status"]) for it in await recall(teammate, status="confirmed")]
        assert confirmed == [(memory_id, "confirmed")], confirmed

    client = await author_client(url, keys["teammate"], memory_id)
    assert client, "the memory does not say which client wrote it"
    print(f'Passed at {REVISION}, with author.client "{client}".')


if __name__ == "__main__":
    team = json.loads(Path(sys.argv[1]).read_text())
    asyncio.run(run_loop(team["url"], team["keys"]))
