"""The interface through which another library's loop drives episodes."""

import asyncio
from datetime import datetime

import pytest

import aitai
from aitai.store.records import RunInfo
from support import dial as dials
from support.episodes import Writer
from support.policies import call


@pytest.fixture
def drive(dial):
    def run(body):
        values = {"job": {"models": ["m"]}, "evaluation": {"items": 10}, "families": ["multi_hop"]}
        setup = aitai.RunPlugins(aitai.load_settings(**values))
        setup.agent = Writer()

        async def main(controller):
            async with controller.pool:
                await controller.measure_baselines(setup.families)
                try:
                    return await body(controller, controller.groups(1)[0])
                finally:
                    await asyncio.sleep(0.05)
                    assert asyncio.all_tasks() - controller.pool._lives == {asyncio.current_task()}

        info = RunInfo(
            started=datetime.now(), settings=setup.resolved(with_agent=False), versions={}
        )
        with aitai.RunFolder.create("run", info) as folder:
            return asyncio.run(main(aitai.Controller(setup, folder, aitai.Observer())))

    return run


def test_requests_come_one_by_one_and_then_the_record(drive):
    async def body(controller, episodes):
        async with aitai.TurnByTurn(controller, episodes[0]) as turns:
            first = await turns.start()
            second = await turns.step(
                call("write_file", path="job.toml", content=dials.files(80)["job.toml"])
            )
            record = await turns.step(call("submit_job"))
            with pytest.raises(RuntimeError, match="not waiting"):
                await turns.step(call("submit_job"))
        assert first.messages[1].content.startswith(episodes[0].brief.messages[1].content)
        assert (second.messages[-1].content, record.post) == ("Wrote job.toml.", 0.8)
        async with aitai.TurnByTurn(controller, episodes[0]) as again:
            assert await again.start() == record

    drive(body)


def test_an_error_in_the_episode_reaches_the_loop(drive):
    async def body(controller, episodes):
        async with aitai.TurnByTurn(controller, episodes[0]) as turns:
            await turns.start()
            await turns.step("not a reply")

    with pytest.raises(AttributeError):
        drive(body)


def test_leaving_takes_running_and_queued_jobs_off_the_pool(drive, monkeypatch):
    stopped = []

    async def body(controller, episodes):
        async def endless(self, order, on_progress):
            await asyncio.Event().wait()

        async def stop(self):
            stopped.append(self)

        async def submit(episode):
            async with aitai.TurnByTurn(controller, episode) as turns:
                await turns.start()
                await turns.step(call("submit_job"))

        monkeypatch.setattr(dials.Worker, "run", endless)
        monkeypatch.setattr(dials.Worker, "stop", stop)
        both = asyncio.ensure_future(aitai.map_concurrently(submit, episodes[:2]))
        while controller.folder.queue.counts() != {"queued": 1, "running": 1, "done": 1}:
            await asyncio.sleep(0.01)
        both.cancel()
        await asyncio.wait([both])
        await asyncio.sleep(0.05)
        assert controller.folder.queue.counts() == {"queued": 0, "running": 0, "done": 1}
        assert len(stopped) == 1

    drive(body)
