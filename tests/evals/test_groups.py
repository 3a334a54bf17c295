"""Groups, named or found, and rows with a time."""

import datetime as dt
import random

import dspy
import pytest

import burnish
from burnish.evals.data.groups import find_groups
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
    with pytest.raises(burnish.InputError, match="asks for 101 rows, and there are 100 distinct"):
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
    assert "4 groups. With fewer than 6" in split(path=tickets(range(10)), group="customer").notes[0]
    with pytest.raises(burnish.InputError, match="leaves 0 groups to choose on"):
        split(path=tickets(range(2)), group="customer")


def test_a_missing_group_column_is_an_error_and_a_blank_cell_stands_alone():
    with pytest.raises(burnish.InputError, match=r'no column "client" \(found: question, answer, Customer\)'):
        split(path=tickets(range(20)), group="client")
    splits = split(path=tickets(range(20)) + [row | {"Customer": " "} for row in tickets([99])], group="customer")
    assert len({cluster_of(row) for rows in splits.named().values() for row in rows}) == 25
    assert splits.notes == ["5 rows of rows have no customer, and each counts as a group of its own."]


def all_rows(splits):
    return [row for rows in splits.named().values() for row in rows]


def clusters(splits):
    return [len(set(map(cluster_of, rows))) for rows in splits.named().values()]


@pytest.mark.parametrize(
    ("values", "groups"),
    [
        ([f"Report {i}" for i in range(20)], [4, 8, 8]),
        ([f"Report {i}" for i in range(4)], [4, 4, 4]),  # too few to split by, but the interval knows
        (["French", "Dutch"], [20, 40, 40]),
        (["The only document there is"], [20, 40, 40]),
    ],
)
def test_rows_that_share_an_input_are_a_group(values, groups):
    rows = [{"document": values[i % len(values)], "question": f"q{i}", "answer": "a"} for i in range(100)]
    assert clusters(split(READING, path=rows)) == groups
    assert clusters(split(READING, path=rows, group="none")) == [20, 40, 40]


def messages(count, rows=200, letters="abcdefghijk", space=" "):
    """Rows in which `count` messages recur, each time with another number."""
    draw = random.Random(0)

    def word():
        return "".join(draw.choices(letters, k=4)) if letters else chr(draw.randrange(0x4E00, 0x5600))

    texts = [space.join(word() for _ in range(8)) for _ in range(count)]
    return [{"question": f"{texts[i % count]} #{i}", "answer": "a", "Customer": str(i % count)} for i in range(rows)]


@pytest.mark.parametrize(("letters", "space"), [("abcdefghijk", " "), ("कखगघचिीुे", " "), (None, "")])
@pytest.mark.parametrize(("count", "groups"), [(20, 20), (200, 200), (1, 200), (3, 200)])
def test_recurring_messages_are_groups_and_a_tasks_own_templates_are_not(letters, space, count, groups):
    assert sum(clusters(split(path=messages(count, letters=letters, space=space)))) == groups


@pytest.mark.parametrize("kinds", [1, 3])
@pytest.mark.parametrize("count", [25, 200])
def test_boilerplate_neither_joins_rows_nor_hides_their_likeness(kinds, count):
    rows = messages(count)
    for row in rows:
        row["question"] += "".join(f" w{int(row['Customer']) % kinds}x{n}" for n in range(150))
    splits = split(path=rows)
    assert sum(clusters(splits)) == sum(map(len, customers(splits))) == count
    assert digest(splits.test) == digest(split(path=rows[::-1]).test)


def test_messages_that_recur_under_many_values_of_an_input_are_the_groups():
    rows = [row | {"document": f"shop {i // 10}"} for i, row in enumerate(messages(25))]
    assert list(map(len, customers(split(READING, path=rows)))) == [5, 10, 10]


def test_the_users_test_rows_stay_and_their_near_duplicates_leave_train():
    rows = messages(40)
    splits = split(train=rows[10:], test=rows[:10])
    assert list(map(len, customers(splits))) == [10, 20, 10] and len(set.union(*customers(splits))) == 40
    assert len(all_rows(split(train=rows[10:], test=rows[:10], group="none"))) == 200
    with pytest.raises(burnish.InputError, match="every validation row is a near-duplicate of a test row"):
        split(train=rows[40:], test=rows[:40])


def dated(spell, name="created_at", count=50):
    days = [dt.datetime(2024, 3, 1) + dt.timedelta(days=i) for i in range(count)]
    return [{"question": f"item {i}", "answer": "a", name: spell(day)} for i, day in enumerate(days)]


def numbers(splits):
    return [sorted(int(row.question.split()[1]) for row in rows) for rows in splits.named().values()]


IN_ORDER = [list(range(10)), list(range(10, 30)), list(range(30, 50))]


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("created_at", str),
        ("Date", lambda day: f"{day:%d/%m/%Y}"),
        ("Sent On", lambda day: f"{day:%m/%d/%y %I:%M %p}"),
        ("date", lambda day: f"{day:%b %d, %Y}"),
        ("timestamp", lambda day: int(day.timestamp() * 1000)),
        ("_burnish", lambda day: {"id": "a", "time": f"{day.isoformat()}Z"}),
    ],
)
def test_the_latest_rows_are_the_test(name, spell):
    assert numbers(split(path=dated(spell, name))) == IN_ORDER
    assert numbers(split(path=dated(spell, name), time="none")) != IN_ORDER


def test_only_a_clear_time_is_used_unasked():
    assert numbers(split(path=dated(str, "due"))) == numbers(split(path=dated(lambda day: day.day, "time"))) != IN_ORDER
    assert numbers(split(path=dated(str, "due"), time="due")) == IN_ORDER
    assert "if days or months come first" in split(path=dated(lambda day: f"{day.month}/{day.day % 9 + 1}/24")).notes[0]
    with pytest.raises(burnish.InputError, match='rows:1: "answer" has "a", which is no time'):
        split(path=dated(str), time="answer")


def test_a_limit_takes_the_latest_rows():
    splits = split(path=dated(str), limit={"validation": 5, "test": 4})
    assert numbers(splits) == [list(range(41)), list(range(41, 46)), list(range(46, 50))]


def test_groups_that_last_stay_whole_and_the_test_is_still_the_latest():
    draw = random.Random(0)
    rows = [row | {"Customer": f"c{draw.randrange(20)}"} for row in dated(str, count=200)]
    splits = split(path=rows, group="customer")
    train, validation, test = numbers(splits)
    assert max(train + validation) < min(test) and len(all_rows(splits)) > 100
    assert sum(map(len, customers(splits))) == 20


def test_a_chain_of_paraphrases_is_not_one_group():
    words = [f"word{number}" for number in range(40)]
    chain = [" ".join(words[start : start + 10]) for start in range(30)]  # each is like the next, and not the last
    others = [" ".join(f"other{number}x{place}" for place in range(8)) for number in range(400)]
    families = find_groups([dspy.Example(text=text).with_inputs("text") for text in chain + others])[1]
    assert families[0] is None or families[0] != families[29]
