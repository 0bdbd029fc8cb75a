import inspect
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from reasoning_gym import factory

import aitai
from aitai_family_reasoning_gym import catalogue, guards

KNOWN = catalogue.read()


def family(name):
    return aitai.installed().family(f"reasoning_gym:{name}")


def test_every_task_is_offered_or_left_out_with_a_reason_that_the_docs_give(repository):
    assert sorted([*KNOWN.tasks, *KNOWN.left_out]) == sorted(factory.DATASETS)
    page = (repository / "docs/sources.md").read_text()
    for name in KNOWN.left_out:
        assert f"`{name}`" in page
        with pytest.raises(aitai.UsageError, match=re.escape(KNOWN.left_out[name])):
            family(name)


def test_every_task_gives_items_whose_own_answer_scores_one_and_prints_nothing(capsys):
    for name in KNOWN.tasks:
        each = family(name)
        item = each.generate(Random("test"), each.tier("easy"))
        assert each.solution(item).correct == each.has_oracle, name
        assert each.score(item.world, "no idea", item.answer) < 1, name
        assert capsys.readouterr().out == "", name


def test_items_that_are_made_on_several_threads_leave_stdout_as_it_was():
    gcd, stdout = family("gcd"), sys.stdout
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda seed: gcd.items("easy", "train", 400, seed), range(8)))
    assert sys.stdout is stdout


def test_splits_share_no_question_and_neighbouring_seeds_differ():
    sums = family("chain_sum")
    splits = [
        {i.prompt for i in sums.items("hard", split, 60)}
        for split in ("train", "dev", "eval", "sealed")
    ]
    assert len(set().union(*splits)) == 4 * 60
    later = {item.prompt for item in sums.items("hard", "train", 60, seed=1)}
    assert len(later & splits[0]) < 5


def test_a_task_gives_its_own_partial_credit():
    word = family("spell_backward")
    [item] = word.items("easy", "dev", 1)
    assert 0 < word.score(item.world, item.answer[:-1] + "#", item.answer) < 1


def test_every_scorer_that_runs_an_answer_is_guarded():
    runs = re.compile(r"(?<![\w.])eval\(answer|(?:parse_expr|sympify)\(answer")
    found = [
        name
        for name, (kind, _) in factory.DATASETS.items()
        if runs.search(inspect.getsource(sys.modules[kind.__module__]))
    ]
    assert sorted(found) == sorted(guards.GIVEN_TO_EVAL + guards.GIVEN_TO_SYMPY)


@pytest.mark.parametrize(
    "name", sorted({*guards.GIVEN_TO_EVAL, *guards.GIVEN_TO_SYMPY} & {*KNOWN.tasks})
)
def test_an_answer_is_never_run_as_code(name, tmp_path):
    each = family(name)
    item = each.generate(Random(0), each.tier("easy"))
    for answer in (f"[open('{tmp_path}/ran', 'w')]", "9**9**9**9", "((9**99)**99)**99", "exit(1)"):
        assert each.score(item.world, answer, item.answer) < 0.1
    assert not (tmp_path / "ran").exists()


def test_number_sequence_stops_squaring_terms_that_it_would_reject(monkeypatch):
    family, largest = aitai.installed().family("reasoning_gym:number_sequence"), []
    next_term = guards._next_term

    def noting(rule, sequence, position):
        largest.append(abs(sequence[position]))
        return next_term(rule, sequence, position)

    monkeypatch.setattr(guards, "_next_term", noting)
    bounded = family.items("easy", "train", 40)
    assert len(family.items("standard", "train", 300)) == 300 and max(largest) <= 10**6
    monkeypatch.setattr(guards.PatternRule, "apply", noting)
    assert family.items("easy", "train", 40) == bounded and max(largest) > 10**6
