"""Policies that follow a script."""

import aitai


class Scripted:
    """Gives its replies in order, and keeps the requests that it got."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []

    async def reply(self, request):
        self.requests.append(request)
        return self.replies.pop(0)


def call(tool, **arguments):
    return aitai.say("", aitai.ToolCall.of(tool, **arguments))


def oracle(family, item):
    solution = family.solution(item)
    calls = [aitai.say("", made) for made, _ in solution.steps]
    return Scripted(*calls, aitai.say(f"Answer: {solution.answer}"))
