"""A taskset as people write them for verifiers: a stop, a toolset for each task, a shared one."""

import verifiers.v1 as vf

__all__ = ["Shop"]


class Basket(vf.State):
    bought: int = 0


class Data(vf.TaskData):
    price: int


class Shelf(vf.Toolset[vf.ToolsetConfig]):
    TOOL_PREFIX = "shelf"

    async def setup_task(self, task):
        self.known = task.price

    @vf.tool
    def price(self) -> int:
        """What the item costs."""
        return self.known


class Till(vf.Toolset[vf.SharedToolsetConfig, Basket]):
    @vf.tool
    async def buy(self, count: int) -> str:
        """Put some in the basket."""
        self.state.bought += count
        return f"{self.state.bought} in the basket"


class TaskConfig(vf.TaskConfig):
    shelf: vf.ToolsetConfig = vf.ToolsetConfig()


class Task(vf.Task[Data, Basket, TaskConfig]):
    @classmethod
    def toolsets(cls, config):
        return [Shelf(config.shelf)]

    @vf.stop
    async def enough(self, trace: vf.Trace) -> bool:
        return trace.num_turns >= 4 or trace.state.bought > 5

    @vf.reward(weight=0.75)
    async def says_the_price(self, trace: vf.Trace) -> float:
        return float(str(self.data.price) in (trace.last_reply or ""))

    @vf.reward(weight=0.25)
    async def fills_the_basket(self, trace: vf.Trace) -> float:
        return min(trace.state.bought / 10, 1.0)


class Config(vf.TasksetConfig):
    count: int = 20
    task: TaskConfig = TaskConfig()


class Shop(vf.Taskset[Task, Config]):
    @classmethod
    def toolsets(cls, config):
        return [Till(vf.SharedToolsetConfig())]

    def load(self):
        for n in range(self.config.count):
            asked = {"prompt": f"What does item {n} cost?", "system_prompt": "Be brief."}
            yield Task(Data(idx=n, price=100 + n, **asked), self.config.task)


if __name__ == "__main__":
    import os

    # The runner starts this file once for each toolset, and gives each its own kind of config.
    (Shelf if "colocated" in os.environ["VF_CONFIG"] else Till).run()
