"""What the page says of runs that stopped, learnt nothing, or can't be compared fairly."""

import json
import re
import shutil
from statistics import fmean

import pytest

import aitai
import aitai_report
from support import made_up_runs


def data(*runs):
    page = aitai_report.write_report(runs, "page.html").read_text()
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def headlines(run):
    return [answer["headline"] for answer in data(run)["runs"][0]["answers"]]


def keep_lines(path, count):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:count]))


def change_settings(folder, **changes):
    run = aitai.RunFolder.open(folder)
    values = run.info.settings.model_dump()
    for key, value in changes.items():
        values[key] = values[key] | value if isinstance(value, dict) else value
    run.update_info(settings=aitai.RunSettings.model_validate(values))


@pytest.mark.parametrize(
    ("steps", "learning"),
    [
        (0, "Too early to tell"),
        (7, "Too early to tell"),
        (12, "Unclear: +0.053 [-0.041, +0.147]"),
    ],
)
def test_a_stopped_run_says_why_and_claims_only_what_it_had_shown(transfer, steps, learning):
    keep_lines(transfer / "steps.jsonl", steps)
    keep_lines(transfer / "episodes.jsonl", 4 * steps)
    (transfer / "evals.jsonl").unlink()
    aitai.RunFolder(transfer).update_info(complete=False, error="interrupted")
    assert headlines(transfer) == [learning, "Not measured", "Nothing billed"]
    [warning] = data(transfer)["runs"][0]["warnings"]
    assert warning.startswith("The run stopped before its end: interrupted.")


def test_a_reward_that_fell_is_not_called_learning(transfer):
    records = aitai.RunFolder(transfer).episodes()
    backwards = (each.model_copy(update={"step": 31 - each.step}) for each in records)
    (transfer / "episodes.jsonl").write_text("".join(e.model_dump_json() + "\n" for e in backwards))
    assert headlines(transfer)[0] == "It got worse: -0.137 [-0.214, -0.060]"


def test_the_rise_leaves_out_an_earlier_run_on_another_task(tmp_path):
    first = made_up_runs.write(tmp_path / "first", 6, size=4)
    second = made_up_runs.write(tmp_path / "second", 4, size=4, start=6, earlier=first.root)
    rise = aitai_report.findings(second.root).rise
    assert (rise.early_steps, rise.late_steps) == ((1, 2), (9, 10))
    change_settings(first.root, tier="standard")
    rise = aitai_report.findings(second.root).rise
    assert (rise.early_steps, rise.late_steps) == ((7, 7), (10, 10))


def test_a_cost_with_an_unknown_price_is_a_lower_bound(transfer):
    aitai.RunFolder(transfer).add_charge(aitai.Charge(what="replies", usd=None))
    assert headlines(transfer)[-1] == "No price is known"
    aitai.RunFolder(transfer / "evals/noop").add_charge(aitai.Charge(what="replies", usd=1.5))
    assert headlines(transfer)[-1] == "At least $1.50"


def test_one_job_is_judged_by_its_own_gain(transfer):
    keep_lines(transfer / "episodes.jsonl", 1)
    aitai.RunFolder(transfer).update_info(kind="job")
    assert headlines(transfer)[0] == "Unclear: -0.062 [-0.172, +0.055]"


def test_a_teach_run_that_failed_or_stopped_says_so(tmp_path):
    run = made_up_runs.teach(tmp_path / "run", share=0.1, one_answer="negative")
    assert headlines(run.root)[0].startswith("No: it scores 0.")
    warnings = data(run.root)["runs"][0]["warnings"]
    assert "The trained model answers “negative” to all or nearly all rows." in warnings
    (run.root / "sealed.jsonl").unlink()
    assert headlines(run.root)[0] == "Not confirmed"
    run.update_info(complete=False)
    assert headlines(run.root)[0] == "No verdict yet"


def test_a_teach_run_with_no_mistakes_says_so_and_names_no_agent_that_it_never_used(tmp_path):
    run = made_up_runs.teach(tmp_path / "run", share=2)
    path = run.root / "episodes.jsonl"
    path.write_text(path.read_text().replace('"agent":"coder"', '"agent":null'))
    [page] = data(run.root)["runs"]
    assert page["parts"]["What it gets wrong"][0]["rows"] == [
        ["None. It got all 50 test rows right."]
    ]
    assert "coder" not in page["summary"]


def test_an_episodes_row_has_the_floor_where_that_is_above_the_untrained_model(tmp_path):
    path = made_up_runs.write(tmp_path / "run", 1, size=2).root / "episodes.jsonl"
    path.write_text(path.read_text().replace('"floor":null', '"floor":0.875'))
    assert {row[6] for row in data("run")["runs"][0]["episodes"]} == {0.875}


def test_a_writing_agents_errors_are_counted_by_kind_and_its_jobs_shown_first_and_last(transfer):
    run = made_up_runs.write("run", 12, size=4, text="Traceback:\nKeyError: 'x'")
    invalid = [e for e in run.episodes() if e.outcome == "invalid" and not e.evaluation]
    for n, episode in enumerate(invalid):
        path = run.episode_folder(episode.id) / "transcript.jsonl"
        problem = f"job.toml:{n}: error: 'lr{n}' can't be above {n}.5. It is 9.\\n  fix: Lower it."
        path.write_text(path.read_text().replace("The job is valid.", problem))
    for episode in run.episodes():
        (run.job(episode.id) / "job_env.py").write_text(f"# At step {episode.step}")
        (run.job(episode.id) / aitai.DEV_PROMPTS).write_text("The agent didn't write this.")
    valid, errors, settings, jobs = data("run")["runs"][0]["parts"]["What the agent wrote"]

    kept = [e for e in run.episodes() if e.step == 1 and not e.evaluation and e.outcome != "lost"]
    assert valid["series"][0]["y"][0] == pytest.approx(fmean(e.validated for e in kept), abs=1e-3)
    kinds = {each["name"]: each for each in errors["series"]}
    assert set(kinds) == {
        "job.toml: … can't be above …",
        "in training: KeyError",
        "no job was submitted",
    }
    series = kinds["job.toml: … can't be above …"]
    met = {step for step, share in zip(series["x"], series["y"], strict=True) if share}
    assert met == {episode.step for episode in invalid}
    assert {"model", "max_steps"} <= {row[0] for row in settings["rows"]}
    assert [cell["text"] for cell in jobs["rows"][-1]] == ["# At step 0", "# At step 12"]
    assert [aitai.DEV_PROMPTS] not in jobs["rows"]
    assert "What the agent wrote" not in data(transfer)["runs"][0]["parts"]


def test_an_unconfined_agent_is_marked_wherever_its_results_are(transfer):
    path = transfer / "evals/random/episodes.jsonl"
    path.write_text(path.read_text().replace('"attempts"', '"unconfined":true,"attempts"'))
    page = data(transfer, transfer / "evals/noop")
    assert "16 episodes had an unconfined agent" in page["runs"][0]["warnings"][0]
    assert "transfer had an unconfined agent" in page["comparison"]["warnings"][0]
    assert "random (unconfined)" in [row[0] for row in page["runs"][0]["evidence"][1]["rows"]]


def test_an_evaluation_that_is_gone_is_not_dropped_in_silence(transfer):
    shutil.rmtree(transfer / "evals/fixed")
    [warning] = data(transfer)["runs"][0]["warnings"]
    assert warning.startswith("1 evaluation of this run can't be opened")


def test_rubric_terms_without_weight_are_not_counted(transfer):
    cards = data(transfer)["runs"][0]["parts"]["The agent's choices"]
    [chart] = [each for each in cards if each["title"] == "Rubric terms"]
    jobs = {series["name"]: round(4 * sum(series["y"])) for series in chart["series"]}
    choices = [episode.choices for episode in aitai.RunFolder(transfer).episodes()]
    assert jobs == {
        "correct": 120,
        "calls": sum(float(each["call_credit"]) > 0 for each in choices),
        "format": sum(float(each["format_credit"]) > 0 for each in choices),
    }


def test_an_evaluation_beside_its_run_is_shown_and_not_set_against_itself(transfer):
    comparison = data(transfer, transfer / "evals/trained")["comparison"]
    assert comparison["warnings"] == []
    last = comparison["cards"][1]["rows"][-1]
    assert (last[0], last[-1]) == ("trained", "shares its episodes")


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"families": ["ledger", "dispatch"]}, "They trained on different families"),
        ({"tier": "standard"}, "other: ledger, multi_hop (standard)."),
        (
            {"evaluation": {"seed": 2}},
            "Training scores on ledger and multi_hop come from different",
        ),
        ({"evaluation": {"seed": 2}}, "Held-out scores on triage come from different items"),
        ({"reward": {"no_submission": -1}}, "Their reward settings differ"),
        ({"job": {"models": ["m"]}}, "They allow different base models"),
        ({"steps": 3}, "other has not finished."),
    ],
)
def test_a_comparison_warns_of_what_differs(tmp_path, changes, warning):
    made_up_runs.write(tmp_path / "run", 2, size=4, with_files=0)
    shutil.copytree("run", "other")
    assert data("run", "other")["comparison"]["warnings"] == []
    change_settings("other", **changes)
    assert warning in " ".join(data("run", "other")["comparison"]["warnings"])


def test_teach_runs_that_were_tested_on_other_items_get_a_warning(tmp_path):
    made_up_runs.teach(tmp_path / "run")
    sealed = made_up_runs.teach(tmp_path / "other", share=0.6).root / "sealed.jsonl"
    assert data("run", "other")["comparison"]["warnings"] == []
    sealed.write_text(sealed.read_text().replace('"n":50', '"n":40'))
    [warning] = data("run", "other")["comparison"]["warnings"]
    assert "their sealed items, prompts or base models differ" in warning


def test_arms_on_other_items_get_no_lead_and_another_scorer_gets_a_warning(transfer):
    trained, random = transfer / "evals/trained", transfer / "evals/random"
    baselines = random / "baselines.jsonl"
    baselines.write_text(baselines.read_text().replace('"key":"', '"key":"other'))
    [warning] = data(trained, random)["comparison"]["warnings"]
    assert warning == "The scorer, the items or the prompt of triage changed between them."

    change_settings(random, evaluation={"seed": 2})
    rows = data(trained, random)["comparison"]["cards"][1]["rows"]
    headings = [f"triage (easy), 64 sealed items, set {number}" for number in (1, 2)]
    assert [row[-1] for row in rows] == [headings[0], "-", headings[1], "-"]
    [arm] = [arm for arm in aitai_report.findings(transfer).arms if arm.agent == "random"]
    assert arm.lead_of_last is None
