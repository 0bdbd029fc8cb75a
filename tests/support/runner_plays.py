"""Has verifiers' own runner play fixed replies, which a loopback server gives by prompt."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from support import servers


def under_the_runner(by_prompt, env, variables):
    with servers.serve(partial(completion, by_prompt)) as url:
        runner = Path(__file__).with_name("verifiers_runner.py")
        done = subprocess.run(
            [sys.executable, "-P", runner, f"{url}/v1", str(len(by_prompt)), json.dumps(env)],
            env=os.environ | {"HOME": str(Path.cwd()), "STAND_IN_KEY": "none"} | variables,
            capture_output=True,
            text=True,
            timeout=400,
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def completion(by_prompt, request):
    messages = request["messages"]
    asked = max(i for i, message in enumerate(messages) if message["role"] == "user")
    turn = sum(message["role"] == "assistant" for message in messages[asked:])
    reply = by_prompt[messages[asked]["content"]][turn]
    calls = [
        {"id": f"c{turn}{i}", "type": "function", "function": c.model_dump(exclude={"id"})}
        for i, c in enumerate(reply.message.tool_calls)
    ]
    choice = {
        "index": 0,
        "message": {
            "role": "assistant",
            "content": reply.message.content,
            "tool_calls": calls or None,
        },
        "finish_reason": "length" if reply.cut_off else "tool_calls" if calls else "stop",
    }
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    about = {"id": "x", "object": "chat.completion", "created": 0, "model": "scripted"}
    return 200, about | {"choices": [choice], "usage": usage}
