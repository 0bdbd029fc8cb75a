"""Short jobs: what `task` gives, what aitai adds, and what can go wrong in one."""

import asyncio
import textwrap
from dataclasses import replace
from functools import partial

import pytest

import aitai
from aitai.families.family import split_of
from support.jobs import hosted, train_items, write_long_starter
from support.policies import Scripted, call

LEDGER = aitai.installed().family("ledger")
ORACLE = "def demonstrations(task):\n    yield from task.train\n"


def short_job(folder, code, toml="", model="m"):
    folder.mkdir()
    (folder / "job.toml").write_text(f'model = "{model}"\n{toml}')
    (folder / "job_env.py").write_text(textwrap.dedent(code))
    return folder


def check(job, *overrides, family="multi_hop"):
    settings = aitai.load_settings(overrides=["job.models=m", *overrides])
    return aitai.check_job(job, family, settings)


def play(host, task, *replies):
    handle, prompt = host.begin(task)
    opening, tool = aitai.Request(messages=prompt), partial(host.call, handle)
    rollout = asyncio.run(aitai.roll_out(Scripted(*replies), opening, tool, 8))
    return rollout, host.score(handle, rollout)


def train(job, tiny_model, family="multi_hop", **limits):
    """The job's curve, from the real engine."""
    plugins, curve = aitai.RunPlugins(settings := caps(tiny_model, **limits)), []
    validation = aitai.check_job(job, family, settings)
    with hosted(job, plugins.family(family)) as host:
        training = aitai.Training(
            job=validation.spec,
            model=plugins.inner_trainer.describe(str(tiny_model)),
            host=host,
            limits=plugins.limits,
            max_turns=4,
            thinking=False,
            seed=0,
            weights=job.with_name(f"{job.name}.{len(list(job.parent.iterdir()))}"),
            on_step=curve.append,
        )
        plugins.inner_trainer.train(training)
    return validation, curve


def caps(tiny_model, **limits):
    return aitai.load_settings(job={"models": [str(tiny_model)], **limits})


def test_a_model_and_one_function_are_a_whole_job_with_only_that_functions_stage(tmp_path):
    def steps(name, code):
        validation = check(short_job(tmp_path / name, code))
        assert validation.problems == ()
        return [validation.spec.parameters[key] for key in ("supervised.max_steps", "max_steps")]

    reward = "def reward(item, rollout):\n    return rollout.score\n"
    assert steps("supervised", ORACLE) == ["auto", 0]
    assert steps("rl", reward) == [0, 16]
    assert steps("both", ORACLE + reward) == ["auto", 16]


@pytest.mark.slow
def test_a_short_job_and_its_long_form_train_on_the_same_tokens_for_the_same_rewards(
    tiny_model, multi_hop, tmp_path
):
    settings = caps(tiny_model, max_steps=2)
    write_long_starter(tmp_path / "long", multi_hop, settings)
    aitai.new_job(tmp_path / "short", "multi_hop", settings)
    curves = []
    for job in (tmp_path / "long", tmp_path / "short"):
        for key, value in {"max_steps": 1, "orchestrator.batch_size": 4}.items():
            aitai.RunPlugins(settings).job_format.override(job, f"prime_rl.{key}", value)
        curves.append(train(job, tiny_model, max_steps=2)[1])
    assert [step.stage for step in curves[0]] == ["supervised", "supervised", "rl"]
    assert curves[0] == curves[1]


@pytest.mark.slow
@pytest.mark.parametrize("shared_opening", ["once", "each"])
def test_auto_spends_the_cap_as_validation_said_it_would(tiny_model, tmp_path, shared_opening):
    job = short_job(tmp_path / "job", ORACLE, "[supervised]\nbatch_size = 3", tiny_model)
    validation, curve = train(job, tiny_model, max_tokens=6000, shared_opening=shared_opening)
    last, a_step = curve[-1], curve[-1].tokens / len(curve)
    assert 6000 - 1.2 * a_step < last.tokens <= 6000
    assert last.step == last.steps and last.metrics["lr"] == pytest.approx(8e-4 / last.steps)
    assert (validation.supervised_steps, validation.supervised_tokens) == (last.step, last.tokens)


@pytest.mark.slow
def test_packing_questions_behind_one_opening_saves_tokens_only_if_each_opening_counts(
    tiny_model, tmp_path
):
    packed = """
        def demonstrations(task):
            first, *others = task.train[:6]
            rest = [turn for item in others for turn in (*item.asking, *item.turns)]
            yield {"prompt": first.prompt, "messages": first.turns + rest}
    """
    steps = "[supervised]\nmax_steps = 1\nbatch_size = {}\n[prime_rl]\nseq_len = 8192"
    jobs = [
        short_job(tmp_path / "packed", packed, steps.format(1), tiny_model),
        short_job(tmp_path / "plain", ORACLE, steps.format(6), tiny_model),
    ]

    def saving(way):
        one, six = (train(job, tiny_model, shared_opening=way)[1][0].tokens for job in jobs)
        return six / one

    assert saving("each") > 2 and 0.8 < saving("once") <= 1


def test_a_trainer_that_computes_every_opening_counts_every_one():
    assert aitai.RunPlugins(aitai.load_settings()).limits.shared_opening == "once"
    settings = partial(aitai.load_settings, inner_trainer="prime_rl")
    assert aitai.RunPlugins(settings()).limits.shared_opening == "each"
    with pytest.raises(aitai.UsageError, match="shared_opening"):
        aitai.RunPlugins(settings(job={"shared_opening": "once"})).rules(None)


def test_train_is_a_list_to_a_job_and_can_be_drawn_from_again(multi_hop, tmp_path):
    code = """
        def demonstrations(task):
            task.rng.shuffle(task.train)
            yield from task.train + task.train[-1:]
    """
    wanted = {item.prompt for item in train_items(multi_hop, "supervised", 40)}
    job = short_job(tmp_path / "job", code)
    with hosted(job, multi_hop, "job_formats.verifiers.train_items=40") as host:
        for _ in range(2):
            prompts = [each.prompt[-1].content for each in host.demonstrations(99)]
            assert len(prompts) == 41 and set(prompts) == wanted


def test_calls_on_an_item_add_up_within_one_demonstration_and_no_further(tmp_path):
    code = """
        def demonstrations(task):
            item = next(iter(task.train))
            own = task.item(item.prompt, item.answer, world=item.world)
            for each in (item, item, own, own):
                results = [task.call(each, c["name"], **c["arguments"]) for c in item.calls * 2]
                yield {"prompt": each.prompt, "completion": "|".join(results)}
    """
    [item] = train_items(LEDGER, "supervised", 1)
    calls, world = (
        [made for made, _ in LEDGER.solution(item).steps],
        item.model_copy(deep=True).world,
    )
    wanted = [LEDGER.toolbox.call(world, made) for made in calls * 2]
    assert wanted[: len(calls)] != wanted[len(calls) :]
    with hosted(short_job(tmp_path / "job", code), LEDGER) as host:
        assert [each.messages[0].content for each in host.demonstrations(9)] == [
            "|".join(wanted)
        ] * 4


def test_a_jobs_own_item_is_played_and_scored_as_the_same_train_item_is(tmp_path):
    code = """
        def tasks(task):
            item = next(iter(task.train))
            yield item
            yield {"prompt": str(item.prompt), "answer": item.answer, "world": item.world}
    """
    [item] = train_items(LEDGER, "rl", 1)
    oracle = [aitai.Reply(message=m) for m in LEDGER.demonstration(item) if m.role == "assistant"]
    with hosted(short_job(tmp_path / "job", code), LEDGER) as host:
        assert host.load_tasks(9) == 2 and host.begin(0)[1] == host.begin(1)[1]
        for replies, reward in ((oracle, 1), (oracle[-1:], 0), ([call("no"), oracle[-1]], 0)):
            assert play(host, 0, *replies) == play(host, 1, *replies)
            assert play(host, 1, *replies)[1].reward == reward


def test_a_world_that_the_job_made_never_reaches_the_familys_unconfined_tools(multi_hop, tmp_path):
    worlds = []

    def get(world, person: str, field: str):
        worlds.append(world)

    code = """
        def demonstrations(task):
            item = next(iter(task.train))
            item.world = {"forged": True}
            task.call(item, "get", person="a", field="b")
            task.call(task.item("Who?", world=item.world), "get", person="a", field="b")
            yield item
    """
    family = replace(multi_hop, tools=[get], solve=None, hosted=True)
    job = short_job(tmp_path / "job", code)
    with pytest.raises(aitai.JobError, match="only in the worlds of"), hosted(job, family) as host:
        host.demonstrations(1)
    assert worlds == [train_items(family, "supervised", 1)[0].world]


def test_the_jobs_process_holds_train_items_and_no_others(multi_hop, tmp_path):
    """The job writes down every text in its process that ends like a question."""
    code = """
        import gc

        def demonstrations(task):
            held = [*task.train, *task.harder]
            found, waiting, seen = set(), gc.get_objects(), set()
            while waiting:
                each = waiting.pop()
                if isinstance(each, str):
                    found.add(each)
                elif id(each) not in seen and each is not found and each is not waiting:
                    seen.add(id(each))
                    waiting += gc.get_referents(each)
            texts = [text for text in found if "'s " in text or " of the " in text]
            yield {"prompt": "?", "completion": "\\n".join(t for t in texts if len(t) < 2000)}
    """
    job = short_job(tmp_path / "job", code)
    with hosted(job, multi_hop, "job_formats.verifiers.train_items=40") as host:
        [shown] = host.demonstrations(1)
    held, [_, example, *_] = shown.messages[0].content, shown.prompt
    assert all(item.prompt in held for item in train_items(multi_hop, "supervised", 40))
    assert split_of(example.content) == "dev" and example.content not in held
    for split in ("dev", "eval", "sealed"):
        assert not any(item.prompt in held for item in multi_hop.items("easy", split, 200))


@pytest.mark.parametrize(
    "question",
    [
        '"items", tier="easy", seed=0, split="eval"',
        '"items", tier="eval", seed=0',
        '"call", ticket=dict(tier="easy", seed=0, place=0, split="dev"), call=CALL, is_new=True',
        '"call", ticket=dict(tier="easy", seed=0, place=-1), call=CALL, is_new=True',
        '"opening"',
    ],
)
def test_no_question_to_the_host_names_another_split(tmp_path, question):
    code = f"""
        CALL = dict(name="get", arguments="{{}}")
        def demonstrations(task):
            yield {{"prompt": "?", "completion": str(task._ask({question}))}}
    """
    [problem] = check(short_job(tmp_path / "job", code)).problems
    assert "nonsense" in problem.message or "no train item" in problem.message


def test_time_in_the_hosts_tools_is_the_jobs_time(tmp_path):
    code = """
        def demonstrations(task):
            for item in task.train:
                while True:
                    task.call(item, "get", person="a", field="b")
    """
    [problem] = check(short_job(tmp_path / "job", code), "job.call_seconds=1").problems
    assert problem.message == "drawing demonstrations took more than 1 s"


@pytest.mark.parametrize(
    ("code", "message", "line"),
    [
        ("def demonstrations(task):\n    yield task.tarin[0]", "no attribute 'tarin'", 2),
        ("def demonstration(task): ...", "neither a function named demonstrations", None),
        ("def demonstrations(task, rng): ...", "wrong arguments", 1),
        ("def demonstrations(task):\n    yield task.item('a')", "no oracle solves", 1),
        ("async def reward(item, rollout): ...", "reward is async", 1),
        ("def reward(item, rollout): return rollout.answer.strip()", "AttributeError", 1),
        ("def reward(item, rollout): return {'a': None}", "reward returned {'a': None}", 1),
        ("def tasks(task): yield 'Who?'", "yields a str", 1),
        ("def tasks(task): return []", "RL has no task", 1),
        (
            "def tasks(task):\n    item = task.train[0]\n    item.before = [USER]\n    yield item\n"
            "USER = {'role': 'user', 'content': 'Who?'}",
            "no longer has the prompt",
            None,
        ),
    ],
)
def test_a_slip_gets_an_error_at_its_line(tmp_path, code, message, line):
    problem = check(short_job(tmp_path / "job", code)).problems[0]
    assert (problem.severity, problem.line) == ("error", line) and message in problem.message


def test_a_short_job_needs_a_family_and_a_run_that_takes_short_jobs(tmp_path):
    job = short_job(tmp_path / "job", "def reward(item, rollout): return rollout.score")
    assert [p.fix for p in check(job, family=None).problems] == ["Give --family."]
    assert [p.message for p in check(job, "job.short=false").problems] == ["the job has no taskset"]


@pytest.mark.parametrize(
    ("completion", "toml", "message"),
    [
        ("'so ' * 400", "", "have a turn of more than the evaluation's"),
        ("''", "[prime_rl]\nseq_len = 64", "longer than seq_len (64 tokens)"),
        ("''", "[supervised]\nmax_steps = 100", "training ends at 9,000"),
    ],
)
def test_the_probe_warns_of_a_cap_that_demonstrations_pass(tmp_path, completion, toml, message):
    code = f"""
        def demonstrations(task):
            for item in task.train:
                yield {{"prompt": item.prompt, "completion": {completion} + "Answer: no"}}
    """
    [problem] = check(short_job(tmp_path / "job", code, toml), "job.max_tokens=9000").problems
    assert problem.severity == "warning" and message in problem.message
