"""An agent that tries every set of choices in turn, so that a run can be recorded."""

from itertools import islice, product

from aitai import DrivingAgent, OpenEpisode, ToolCall
from aitai_agents.chooser import editing


class Grid(DrivingAgent):
    """Gives each episode of a group another set of choices. Where it may, it pilots its job."""

    name = "grid"
    writes_code = False

    async def drive(self, episode: OpenEpisode) -> None:
        names = [choice.name for choice in episode.choices]
        every = product(*(choice.options for choice in episode.choices))
        options = next(islice(every, episode.episode.place, None), None)
        if options is None:  # The group is larger than the grid.
            return
        picks = dict(zip(names, options, strict=True))
        *edits, submit = editing(episode.choices, picks, {}, then="submit_job").message.tool_calls
        has_pilots = any(tool.name == "run_pilot" for tool in episode.tools)
        for call in (*edits, *([ToolCall.of("run_pilot")] if has_pilots else []), submit):
            await episode.call(call)
