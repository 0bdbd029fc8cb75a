import json

import pytest

import aitai


def test_list_and_show_describe_the_families(cli):
    listed = {row["name"]: row for row in json.loads(cli("family", "list", "--json").stdout)}
    assert listed["triage"]["held_out"] and listed["ledger"]["tiers"] == [
        "easy",
        "standard",
        "hard",
    ]
    assert "triage (held out)" in cli("family", "list").stdout
    assert "transfer(payer, payee, amount)" in cli("family", "show", "ledger").stdout
    assert (
        json.loads(cli("family", "show", "ledger", "--json").stdout)["tools"][0]["name"]
        == "balance"
    )


def test_sample_prints_the_items_of_a_seed_split_and_tier(cli, multi_hop):
    flags = ["--n", 4, "--seed", 7, "--split", "train", "--tier", "hard"]
    items = json.loads(cli("family", "sample", "multi_hop", *flags, "--json").stdout)
    assert [item["prompt"] for item in items] == [
        i.prompt for i in multi_hop.items("hard", "train", 4, 7)
    ]
    assert f"Answer: {items[3]['answer']}" in cli("family", "sample", "multi_hop", *flags).stdout


def test_a_person_can_solve_an_item_and_a_typo_costs_no_turn(cli, multi_hop):
    [item] = multi_hop.items("easy", "dev", 1, seed=5)
    person, (relation, fact) = item.query["person"], item.query["fields"]
    between = item.world["people"][person][relation]
    lines = ["gte(a, b)", "", "get(a)", f"get({person}, {relation})", f"get {between} {fact}"]
    done = cli(
        "family",
        "play",
        "multi_hop",
        "--seed",
        5,
        input="\n".join([*lines, f"answer: {item.answer}"]),
    )
    assert done.exit_code == 0
    assert "Did you mean 'get'?" in done.stdout
    assert f"\n{between}\n" in done.stdout and done.stdout.endswith("Correct.\n")


@pytest.mark.parametrize(
    ("typed", "said"), [("Answer: no", "The oracle does it"), ("", "input ended")]
)
def test_a_wrong_answer_or_none_ends_the_game(cli, typed, said):
    done = cli("family", "play", "multi_hop", input=typed)
    assert done.exit_code == 1 and said in done.output


@pytest.mark.parametrize(
    ("name", "said"), [("My Task", "'my_task'"), ("../x", "'x'"), ("ledger", "already has")]
)
def test_a_bad_name_for_a_new_family_is_refused(cli, tmp_path, name, said):
    done = cli("family", "new", name, "--dir", "new")
    assert done.exit_code == 2 and said in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_new_family_overwrites_nothing(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(aitai.UsageError, match="not empty"):
        aitai.new_family("mine", tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"
