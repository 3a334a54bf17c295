"""`data.group`, and the warnings for rows that seem to need it."""

import random

import dspy
import pytest

import burnish
from burnish.evals.data.splits import cluster_of, digest, identity, load_splits

READING = "document, question -> answer"


def split(signature="question -> answer", **data):
    task = burnish.Task(signature=signature, data=data, models={"task": "a/b"})
    return load_splits(task, dspy.Signature(signature), labels=True)


def tickets(customers, each=5, tag=""):
    return [{"question": f"{tag}{c}/{i}", "answer": "a", "Customer": f"c{c}"} for c in customers for i in range(each)]


def customers(splits):
    return [{row.Customer.strip().lower() for row in rows} for rows in splits.named().values()]


def test_a_group_stays_in_one_split_and_is_one_cluster():
    rows = tickets(range(20))
    rows[0]["Customer"] = " C0 "
    splits = split(path=rows, group="customer")
    assert list(map(len, customers(splits))) == [4, 8, 8] and len(set.union(*customers(splits))) == 20
    assert len(set(map(cluster_of, splits.test))) == len(set(map(cluster_of, splits.test[:8]))) == 8
    assert splits.notes == []


def test_the_order_of_the_rows_decides_nothing():
    rows = tickets(range(20))
    assert digest(split(path=rows, group="customer").test) == digest(split(path=rows[::-1], group="customer").test)


def test_a_count_is_rounded_up_to_whole_groups():
    splits = split(path=tickets(range(20)), group="customer", split={"validation": 12, "test": 31})
    assert [len(rows) for rows in splits.named().values()] == [50, 15, 35]
    with pytest.raises(burnish.InputError, match="asks for 101 rows, and whole groups leave 100"):
        split(path=tickets(range(20)), group="customer", split={"test": 101})


def test_a_limit_never_moves_part_of_a_held_out_group_to_train():
    splits = split(path=tickets(range(40)), group="customer", limit={"validation": 10, "test": 30})
    assert [len(rows) for rows in splits.named().values()] == [70, 10, 30] and sum(map(len, customers(splits))) == 40


@pytest.mark.parametrize("group", ["document", "meta.source"])
def test_a_group_may_be_an_input_or_a_nested_column(group):
    rows = [{"Body": f"d{i % 20}", "question": f"q{i}", "answer": "a", "meta": {"source": i % 20}} for i in range(100)]
    splits = split(READING, path=rows, columns={"document": "Body"}, group=group)
    assert [len({row.document for row in rows}) for rows in splits.named().values()] == [4, 8, 8]


def test_the_same_inputs_in_two_groups_do_not_straddle():
    rows = tickets(range(20)) + [{"question": "hello", "answer": "a", "Customer": f"c{c}"} for c in range(20)]
    splits = split(path=rows, group="customer")
    assert ['["hello"]' in map(identity, rows) for rows in splits.named().values()] == [False, False, True]


def test_a_group_in_two_of_the_users_files_stays_in_the_later_one():
    splits = split(train=tickets(range(20)), test=tickets(range(18, 26), tag="t"), group="customer")
    assert list(map(len, customers(splits))) == [6, 12, 8] and len(set.union(*customers(splits))) == 26
    assert splits.notes == ["10 train rows share their customer with held-out rows, and were left out of train."]
    with pytest.raises(burnish.InputError, match=r"every train row shares its customer .* List all the files under"):
        split(train=tickets(range(8)), test=tickets(range(8), tag="t"), group="customer")


def test_too_few_groups():
    assert "4 values of customer. With fewer than 6" in split(path=tickets(range(10)), group="customer").notes[0]
    with pytest.raises(burnish.InputError, match="leaves 0 groups to choose on"):
        split(path=tickets(range(2)), group="customer")


def test_a_missing_group_column_is_an_error_and_a_blank_cell_stands_alone():
    with pytest.raises(burnish.InputError, match=r'no column "client" \(found: question, answer, Customer\)'):
        split(path=tickets(range(20)), group="client")
    splits = split(path=tickets(range(20)) + [row | {"Customer": " "} for row in tickets([99])], group="customer")
    assert len({cluster_of(row) for rows in splits.named().values() for row in rows}) == 25
    assert splits.notes == ["5 rows of rows have no customer, and each counts as a group of its own."]


@pytest.mark.parametrize(
    ("values", "warned"),
    [([f"Report {i}" for i in range(4)], True), (["French", "Dutch"], False), (["The only document there is"], False)],
)
def test_an_input_with_few_values_is_named(values, warned):
    rows = [{"document": values[i % len(values)], "question": f"q{i}", "answer": "a"} for i in range(100)]
    notes = split(READING, path=rows).notes
    assert [note.startswith("The input document has only 4 values in 100 rows") for note in notes] == [True] * warned


@pytest.mark.parametrize(("letters", "space"), [("abcdefghijk", " "), ("कखगघचिीुे", " "), (None, "")])
@pytest.mark.parametrize(("templates", "warned"), [(5, True), (200, False), (1, False)])
def test_rows_from_a_few_templates_are_near_duplicates(letters, space, templates, warned):
    draw = random.Random(0)

    def word():
        return "".join(draw.choices(letters, k=4)) if letters else chr(draw.randrange(0x4E00, 0x5600))

    texts = [space.join(word() for _ in range(12)) for _ in range(templates)]
    notes = split(path=[{"question": f"{texts[i % templates]} #{i}", "answer": "a"} for i in range(200)]).notes
    assert [note.startswith("About 100% of the test rows have a near-duplicate") for note in notes] == [True] * warned
