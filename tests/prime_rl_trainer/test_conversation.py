"""Training and scoring see one conversation. Training's side is verifiers' own runner and client,
with the `renderers` package, as prime-rl uses them."""

import asyncio
import re
import sys
from pathlib import Path

import pytest
from renderers import Qwen3RendererConfig, create_renderer

import aitai
from aitai_prime_rl.scoring import Served
from support import servers
from support.machines import script
from support.prime_machine import END, Host

pytestmark = pytest.mark.slow


def call(text='{"name": "get", "arguments": {"person": "Cy"}}'):
    return f"<tool_call>\n{text}\n</tool_call>"


FIRST_REPLIES = {
    "a plain answer": f"Answer: Cy{END}",
    "a good call": call() + END,
    "words, and two calls": f"I will look.\n{call()}\n{call()}{END}",
    "a call spelt its own way": '<tool_call>{"arguments":{"person":"Zoë"},"name":"get"}</tool_call>'
    + END,
    "no arguments": call('{"name": "get"}') + END,
    "arguments as text": call('{"name": "get", "arguments": "Cy"}') + END,
    "arguments as a list": call('{"name": "get", "arguments": [1]}') + END,
    "no name": call('{"arguments": {}}') + END,
    "an unknown tool": call('{"name": "put", "arguments": {}}') + END,
    "a good call beside a bad one": call("{oops") + call() + END,
    "an unclosed call": call().removesuffix("</tool_call>") + END,
    "a whole call and then a cut-off": call() + "and",
    "the other end token": call() + "<|endoftext|>",
}


class Engine:
    """Speaks for vLLM, both to training and to the scorer, and keeps the prompts of each task."""

    def __init__(self, tokenizer):
        self.tokenizer, self.prompts = tokenizer, {}

    def __call__(self, body):
        if body is None:
            return 200, {"data": []}
        prompt = body.get("token_ids") or body["prompt"]
        task = re.search(r"Task: ([^<]*)", self.tokenizer.decode(prompt))[1]
        self.prompts.setdefault(task, []).append(prompt)
        text = FIRST_REPLIES[task] if len(self.prompts[task]) == 1 else f"Answer: Di{END}"
        # Split unlike the tokenizer's own way, as a model may, so that text encoded anew differs.
        pieces = re.split(r"(?<=per)(?=son)", text)
        tokens = [token for piece in pieces for token in self.tokenizer.encode(piece)]
        logprobs = [{"token": f"token_id:{token}", "logprob": -1.0} for token in tokens]
        choice = {"token_ids": tokens, "logprobs": {"content": logprobs}}
        return 200, {"choices": [choice | {"finish_reason": "stop" if "|>" in text else "length"}]}


def play(policy, text, **sampling):
    opening = aitai.Request(
        messages=Host.prompt(text), tools=[Host.TOOL], sampling=aitai.Sampling(**sampling)
    )
    return aitai.roll_out(policy, opening, Host.result, 3)


def test_the_same_replies_give_the_same_prompts_and_the_same_calls(train, qwen, chat, monkeypatch):
    host = Host([f"Task: {name}" for name in FIRST_REPLIES])
    with servers.serve(training := Engine(qwen[1])) as url:
        monkeypatch.setenv("FAKE_RL_URL", f"{url}/v1")
        train(host, {"max_steps": 1})

    async def score(url):
        policy = Served(url, "base", chat, 8192, Path("log"))
        return {text: await play(policy, text) for text in host.prompts}

    with servers.serve(scoring := Engine(qwen[1])) as url:
        rollouts = asyncio.run(score(url))
    assert scoring.prompts == training.prompts
    assert rollouts == host.rollouts
    ran = {name for name, prompts in scoring.prompts.items() if len(prompts) == 2}
    assert set(FIRST_REPLIES) - ran == {
        "a plain answer",
        "no name",
        "an unclosed call",
        "a whole call and then a cut-off",
    }


@pytest.mark.parametrize("thinking", [False, True])
def test_every_familys_opening_is_rendered_as_the_renderers_package_does(qwen, chat, thinking):
    renderer = create_renderer(qwen[1], Qwen3RendererConfig(enable_thinking=thinking))
    for entry in aitai.installed().entries("families"):
        opening = aitai.installed().family(entry.name).opening("easy")
        messages = (*opening.messages, aitai.Message(role="user", content="Now this."))
        assert chat.prompt(messages, opening.tools, None, thinking=thinking) == renderer.render_ids(
            aitai.chat_messages(messages, None),
            tools=aitai.chat_tools(opening.tools),
            add_generation_prompt=True,
        )


def test_a_reply_gets_the_room_that_is_left_and_a_full_context_is_cut_off(qwen, chat):
    engine, bodies = Engine(qwen[1]), []
    length = len(chat.prompt(Host.prompt("Task: a good call"), [Host.TOOL], None, thinking=False))
    with servers.serve(lambda body: bodies.append(body) or engine(body)) as url:
        policy = Served(url, "base", chat, length + 7, Path("log"))
        rollout = asyncio.run(play(policy, "Task: a good call", temperature=0, max_tokens=40))
    assert [(body["temperature"], body["max_tokens"]) for body in bodies] == [(0, 7)]
    assert rollout.stop == "max_tokens"


VLLM = """
import sys, time
sys.path.insert(0, {tests!r})
from http.server import ThreadingHTTPServer
from support import servers
port = int(sys.argv[sys.argv.index("--port") + 1])
servers.ThreadingHTTPServer = lambda _, handler: ThreadingHTTPServer(("127.0.0.1", port), handler)
names = [part.partition("=")[0] for part in sys.argv if "=" in part]
reply = {{"choices": [{{"token_ids": {tokens}, "finish_reason": "stop"}}]}}
with servers.serve(lambda body: (404, {{}}) if body and [body["model"]] != names else (200, reply)):
    time.sleep(765)
"""


def test_the_scorer_starts_vllm_with_checked_weights_and_asks_for_them(
    train, trainer, qwen, repository
):
    tokens = qwen[1].encode(f"Answer: Cy{END}")
    Path("vllm.py").write_text(VLLM.format(tests=str(repository / "tests"), tokens=tokens))
    program = f'exec {sys.executable} {Path.cwd()}/vllm.py "$@"'
    script(trainer.settings.environment / "bin/vllm", program)
    train(values={"max_steps": 1})
    model = trainer.describe(qwen[0])
    with trainer.policy(model, Path("weights")) as policy:
        assert asyncio.run(play(policy, "Who?")).messages[0].content == "Answer: Cy"
    with pytest.raises(aitai.JobError, match="can't be read"), trainer.policy(model, Path()):
        pass
