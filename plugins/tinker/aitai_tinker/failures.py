"""Turns what the SDK raises into a message that names the cause and the fix."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import tinker
from tinker.lib.internal_client_holder import InternalClientHolder
from tinker_cookbook.exceptions import TinkerCookbookError

from aitai import AitaiError


@contextmanager
def explained() -> Iterator[None]:
    """The SDK has already retried whatever could pass."""
    # On an empty balance the SDK waits for an hour, and has no setting for that. A run's machines
    # would go on billing meanwhile, so it stops instead, and can be resumed.
    never_wait = mock.patch.object(
        InternalClientHolder, "_should_pause_on_billing", return_value=False, create=True
    )
    try:
        with never_wait:
            yield
    except Exception as raised:
        error = _before_closing(raised)
        if message := _message(error):
            raise AitaiError(message) from None
        if error is raised:
            raise
        raise error from None


def _before_closing(error: Exception) -> BaseException:
    """An error ends the session. If that fails too, the first error is the one that matters."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    if tinker.ServiceClient.__exit__.__code__ in codes and error.__context__:
        return error.__context__
    return error


def _message(error: BaseException) -> str | None:
    # A failed wait for a result comes as a ValueError, caused by the answer's own error.
    if isinstance(error.__cause__, tinker.APIStatusError):
        error = error.__cause__
    said = " ".join(str(error).split())[:400]
    if isinstance(error, tinker.APIStatusError):
        if error.status_code in (401, 403):
            return f"Tinker refused the key ({error.status_code}). Check TINKER_API_KEY."
        if error.status_code == 402:
            return f"Tinker wants payment: {said} Add to the account's balance."
        if "SDK version" in said:
            return f"Tinker refused this SDK: {said} Run: pip install --upgrade tinker"
    if isinstance(error, tinker.TinkerError | tinker.RequestFailedError | TinkerCookbookError):
        return f"Tinker failed: {said}"
    return None
