"""A scripted model behind an OpenAI-compatible endpoint."""

import json
from contextlib import contextmanager

from support.servers import serve_http


def says(*calls, content=None, finish="tool_calls", **fields):
    """Each call is a name and its arguments, which are sent as they are if they are text."""
    calls = [
        {
            "id": f"id{number}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for number, (name, a) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": content, "tool_calls": calls or None, **fields}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    return 200, {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def writes(files):
    return says(*(("write_file", {"path": path, "content": text}) for path, text in files.items()))


SUBMIT = says(("submit_job", {}))


def responds(*output, **fields):
    """An answer of the Responses API."""
    usage = {"input_tokens": 1000, "output_tokens": 300, "total_tokens": 1300}
    return 200, {"status": "completed", "error": None, "output": output, "usage": usage} | fields


@contextmanager
def chat(*script, others=None):
    """Yields the flags that point the coder at it, and the requests. A turn may be a function.

    `others` has the answers to paths that aren't a model's.
    """
    requests = []

    def answer(request):
        if request.path in (others or {}):
            return 200, others[request.path]
        requests.append(request)
        if request.path == "/v1/responses":  # For one episode.
            turn = script[len(requests) - 1]
        else:
            turn = script[sum(m["role"] == "assistant" for m in request.json["messages"])]
        return turn(request) if callable(turn) else turn

    with serve_http(answer) as url:
        values = [f"base_url={url}/v1", "model=scripted", "retries=1"]
        yield ["--agent", "coder", *(f"--set=agents.coder.{value}" for value in values)], requests
