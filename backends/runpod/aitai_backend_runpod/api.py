"""Requests to Runpod through its SDK, with the retries that the SDK leaves to its caller."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from aitai import AitaiError, WorkerLost

_FIXES = {
    401: "Check RUNPOD_API_KEY.",
    402: "Add to your balance on Runpod.",
    403: "Check the key's permissions.",
    422: "That is a fault in aitai's request. Please report it.",
}


class Refused(AitaiError):
    """An answer that asking again wouldn't change."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(
            f"Runpod answered {status}: {detail.rstrip('.')}. {_FIXES.get(status, '')}".strip()
        )
        self.status, self.detail = status, detail


class Unanswered(WorkerLost):
    """Runpod stayed busy, broken or out of reach."""


def api_key() -> str | None:
    import runpod

    return os.environ.get("RUNPOD_API_KEY", "").strip() or runpod.api_key


@dataclass(frozen=True)
class Api:
    seconds: float
    first_wait: float

    @property
    def url(self) -> str:
        return os.environ.get("RUNPOD_API_BASE_URL", "https://api.runpod.io").rstrip("/")

    async def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        *,
        tries: int = 6,
        before_retry: Callable[[], Awaitable[dict[str, Any] | None]] | None = None,
    ) -> dict[str, Any]:
        """`before_retry` may find that a request which got no answer had worked."""
        import aiohttp
        from runpod.api.rest import run_rest_request_async
        from runpod.error import AuthenticationError, QueryError

        asked_to_wait = 0.0

        async def note_wait(_session: Any, _context: Any, ended: Any) -> None:
            nonlocal asked_to_wait  # The SDK's error drops this header.
            header = ended.response.headers.get("Retry-After", "")
            asked_to_wait = float(header) if header.isdigit() else 0

        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(note_wait)
        async with aiohttp.ClientSession(trace_configs=[trace], trust_env=True) as session:
            for attempt in range(1, tries + 1):
                try:
                    answer: dict[str, Any] | None = await run_rest_request_async(
                        method,
                        path,
                        api_key=api_key(),
                        params=query,
                        json=body,
                        timeout=self.seconds,
                        session=session,
                    )
                    return answer or {}
                except AuthenticationError:
                    raise Refused(401, "the key is not valid") from None
                except QueryError as error:
                    status, cause = error.status_code or 500, " ".join([str(error), *error.errors])
                    if status < 500 and status not in (409, 429):
                        raise Refused(status, cause) from None
                except (aiohttp.ClientError, OSError, TimeoutError, ValueError) as error:
                    cause = str(error) or type(error).__name__
                if attempt < tries:
                    await asyncio.sleep(
                        asked_to_wait or min(60, self.first_wait * 2 ** (attempt - 1))
                    )
                if before_retry and (found := await before_retry()):
                    return found
        raise Unanswered(f"Runpod didn't answer {method} {path}: {cause[:300]}.")
