"""Requests to Runpod through its SDK, with the retries that the SDK leaves to its caller."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import tenacity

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


class _Busy(Exception):
    """One request failed in a way that the next may not."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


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
        back_off = tenacity.wait_exponential(multiplier=self.first_wait, max=60)

        def wait(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            return (error.retry_after if isinstance(error, _Busy) else 0) or back_off(state)

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Busy),
            stop=tenacity.stop_after_attempt(tries),
            wait=wait,
            reraise=True,
        )
        try:
            async for attempt in retrying:
                again = attempt.retry_state.attempt_number > 1
                if again and before_retry and (found := await before_retry()):
                    return found
                with attempt:
                    answer = await self._request(method, path, query, body)
        except _Busy as error:
            raise Unanswered(f"Runpod didn't answer {method} {path}: {error!s:.300}.") from None
        return answer

    async def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None,
        body: Mapping[str, Any] | None,
    ) -> dict[str, Any]:
        import aiohttp
        from runpod.api.rest import run_rest_request_async
        from runpod.error import AuthenticationError, QueryError

        retry_after = 0.0

        async def note_wait(_session: Any, _context: Any, ended: Any) -> None:
            nonlocal retry_after  # The SDK's error drops this header.
            header = ended.response.headers.get("Retry-After", "")
            retry_after = float(header) if header.isdigit() else 0

        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(note_wait)
        try:
            async with aiohttp.ClientSession(trace_configs=[trace], trust_env=True) as session:
                answer: dict[str, Any] | None = await run_rest_request_async(
                    method,
                    path,
                    api_key=api_key(),
                    params=query,
                    json=body,
                    timeout=self.seconds,
                    session=session,
                )
        except AuthenticationError:
            raise Refused(401, "the key is not valid") from None
        except QueryError as error:
            status, cause = error.status_code or 500, " ".join([str(error), *error.errors])
            if status < 500 and status not in (409, 429):
                raise Refused(status, cause) from None
            raise _Busy(cause, retry_after) from None
        except (aiohttp.ClientError, OSError, TimeoutError, ValueError) as error:
            raise _Busy(str(error) or type(error).__name__) from None
        return answer or {}
