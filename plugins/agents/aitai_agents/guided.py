"""A language model that is too small to write code, and picks among the starter job's choices."""

import random
from collections.abc import Sequence

from pydantic import Field

import aitai
from aitai import Agent, AitaiError, Brief, Choice, Message, Policy, Request, Sampling, derive_seed
from aitai_agents.chooser import Chooser


class Guided(Agent):
    """A small model that picks each of the starter job's choices. It doesn't write code."""

    name = "guided"
    default = True
    learns = True
    writes_code = False

    class Settings(aitai.Settings):
        temperature: float = Field(default=2.0, gt=0)
        """For its picks. An untrained model is too sure of itself to explore at 1."""

    settings: Settings

    def policy(self, brief: Brief, choices: Sequence[Choice], model: Policy | None) -> Policy:
        if model is None:
            raise AitaiError("The guided agent needs a model from an outer trainer.")
        sampling = Sampling(temperature=self.settings.temperature)

        async def pick(request: Request, baselines: dict[str, float]) -> dict[str, str]:
            scores = "".join(f"\n{name}: {score:.2f}" for name, score in baselines.items())
            system, task = brief.messages
            messages, preface = [system], f"{task.content}\n\n# Untrained scores{scores}\n\n"
            picks: dict[str, str] = {}
            for choice in (choice for choice in choices if len(choice.options) > 1):
                seed = derive_seed(request.seed, choice.name)
                # A small model favours a place in the list. Shuffling keeps that off any option.
                options = random.Random(seed).sample(list(choice.options), len(choice.options))
                question = f"{preface}{choice.question} Choose from: {', '.join(options)}."
                messages.append(Message(role="user", content=question))
                reply = await model.reply(
                    Request(
                        messages=tuple(messages),
                        options=tuple(options),
                        sampling=sampling,
                        seed=seed,
                    )
                )
                if reply.cut_off:
                    raise AitaiError("The brief is too long for the agent's model. Shorten it.")
                messages.append(reply.message)
                picks[choice.name], preface = reply.message.content, ""
            return picks

        return Chooser(choices, pick)
