"""One config, several splits: every command and function."""

import datasets
import pytest

import chunker
from tests.support import NUMBERS, label_logits, random_rows, row


@pytest.fixture
def split(project):
    project.write("train.jsonl", [row(NUMBERS, ("10", 18), id="t")])
    project.write("dev.jsonl", [row("a b c", ("b", 2), id="d")])
    del project.settings["input"]
    train = {"input": {"path": "train.jsonl"}, "labels": {"negatives": 0}}
    project.run(splits={"train": train, "dev": {"input": {"path": "dev.jsonl"}}})
    return project


def test_the_output_is_a_dataset_dict(split):
    for loaded in (chunker.load(split.output), datasets.load_from_disk(str(split.output))):
        assert isinstance(loaded, datasets.DatasetDict)
        assert loaded.num_rows == {"train": 2, "dev": 1}
    assert chunker.load(split.output, split="dev").to_list() == chunker.load(split.output / "dev").to_list()


def test_functions_take_a_split_and_ask_for_one_where_it_matters(split):
    (batch,) = chunker.batches(split.output, split="dev", return_tensors="np")
    answers = chunker.decode(split.output, *label_logits(batch), split="dev")
    assert chunker.score(split.output, answers, split="dev")["exact_match"] == 100
    assert chunker.Collator.from_output(split.output).pad_token_id == 0
    assert len(chunker.Chunker.from_output(split.output).chunk("Which one?", NUMBERS)) == 10
    with pytest.raises(chunker.OutputError, match="has the splits train, dev; name one with split="):
        chunker.batches(split.output)


@pytest.mark.parametrize("command", ["run", "status", "check", "verify", "stats"])
def test_commands_cover_each_split(split, command):
    target = "out" if command in ("verify", "stats") else split.config
    assert list(split.invoke_json(command, target)["splits"]) == ["train", "dev"]
    text = split.invoke(command, target).stdout
    assert text.index("train") < text.rindex("dev")


def test_show_looks_in_every_split(split):
    assert split.invoke_json("show", "out", "d")["split"] == "dev"


def test_only_the_changed_split_is_built(split):
    split.write("dev.jsonl", [row("d e f")])
    assert split.run()["built_units"] == 1


def test_a_split_that_left_the_config_is_removed(split):
    del split.settings["splits"]["train"]
    split.run()
    assert list(chunker.load(split.output)) == ["dev"]
    assert not (split.output / "train").exists()


def test_splits_and_no_splits_do_not_share_a_folder(split):
    del split.settings["splits"]
    with pytest.raises(chunker.ConfigError, match="holds an output with splits"):
        split.run(input={"path": "dev.jsonl"})


def test_what_a_former_split_leaves_is_no_obstacle(split):
    chunker.load(split.output)["train"].map(lambda _: {"extra": 1})
    del split.settings["splits"]["train"]
    assert split.run()["complete"]
    assert split.run()["complete"]
    assert [path.name[:6] for path in (split.output / "train").iterdir()] == ["cache-"]


def test_a_former_split_is_not_deleted_through_a_link(split):
    frozen = (split.output / "train").rename(split.folder / "frozen")
    (split.output / "train").symlink_to(frozen)
    del split.settings["splits"]["train"]
    split.run()
    assert len(chunker.load(frozen)) == 2


def test_a_missing_column_names_its_split(split):
    split.write("dev.jsonl", [{"question": "Which?"}])
    with pytest.raises(chunker.ConfigError, match=r"^dev: input\.columns\.context"):
        split.run()


def test_shares_keep_documents_together_and_in_their_place(either):
    def split_ids(documents):
        rows = [each | {"id": f"{each['id']}/{n}"} for n in range(2) for each in random_rows(documents, 8)]
        either.run(rows, splits={"train": {"share": 0.7}, "test": {"share": 0.3}})
        opened = {name: chunker.open(either.output, split=name) for name in ("train", "test")}
        assert all(
            set(w.column("sample_index")) == set(range(len(set(w.column("example_id"))))) for w in opened.values()
        )
        return [{id.partition("/")[0] for id in windows.column("example_id")} for windows in opened.values()]

    train, test = split_ids(200)
    assert len(train | test) == 200
    assert train & test == set()
    assert 120 < len(train) < 160
    more_train, more_test = split_ids(300)
    assert train < more_train
    assert test < more_test
    either.configure(input={"seed": 1})
    assert split_ids(200) != [train, test]


def test_shares_above_one_are_refused(project):
    with pytest.raises(chunker.ConfigError, match=r"add up to 1\.2"):
        project.run([row()], splits={"a": {"share": 0.6}, "b": {"share": 0.6}})


@pytest.mark.parametrize("command", ["run", "check"])
def test_what_two_splits_have_in_common_is_a_warning(project, command):
    project.write("test.jsonl", [row(id="y"), row("b", id="x")])
    project.configure([row(id="w"), row("a", id="x")], splits={"train": {}, "test": {"input": {"path": "test.jsonl"}}})
    first, second = project.invoke_json(command, project.config)["warnings"]
    assert "share 1 document" in first
    assert "'y'" in first
    assert "share 1 id, such as 'x'" in second
