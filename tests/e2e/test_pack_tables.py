"""Packing CSV and TSV files as people save them."""

import gzip

import numpy as np
import pytest

from harness import datasets, refusal, stint, write_config
from packing import data_limit, packed, refused, saved

CLEAN = "size,weight,kind\n1.5,1200,dog\n-0.25,7,cat\n3,1234.5,dog\n4,0.125,emu\n"
INPUTS = [[1.5, 1200], [-0.25, 7], [3, 1234.5], [4, 0.125]]
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, *ROWS = CLEAN.splitlines()
BODY = CLEAN.partition("\n")[2]


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def quoted(line, delimiter=","):
    return ",".join(f'"{cell}"' for cell in line.split(delimiter))


def numbered(header):
    return header + "\n" + "".join(f"{index},{row}\n" for index, row in enumerate(ROWS))


SAME = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": each_line(
        lambda line: quoted(line, ";"), SEMICOLONS.replace(".", ",")
    ),
    "grouped with points": SEMICOLONS.replace(".", ",").replace(";12", ";1.2"),
    "grouped with commas": CLEAN.replace("1200", '"1,200"').replace("1234.5", '"1,234.5"'),
    "grouped with spaces": CLEAN.replace("1200", "1\u00a0200").replace("1234", "1\u202f234"),
    "minus signs": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("1200", "+1.2E+03"),
    "byte-order mark": "\ufeff" + CLEAN,
    "mark before a quote": "\ufeff" + each_line(quoted),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing delimiters": each_line(lambda line: line + ",,"),
    "trailing but in the header": HEADER + "\n" + each_line(lambda line: line + ",", BODY),
    "title": "Animals, by size\nMeasured in 2024\n\n" + CLEAN,
    "padded title": "Animals;;\nYear;2024;\n;;\n" + SEMICOLONS,
    "comments": "# 4 animals, weighed\n" + CLEAN,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "numpy's header": "# " + CLEAN,
    "pandas' index": numbered("," + HEADER),
    "pandas' index read back": numbered("Unnamed: 0," + HEADER),
    "R's row names": numbered(HEADER),
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("target", ["Kind", "last"])
def test_a_table_gives_the_clean_result_however_it_was_saved(form, target):
    last = 4 if "index" in form or "row names" in form else 3
    found = packed(saved("t.csv", SAME[form]), "--target", last if target == "last" else target)
    assert found.x.dtype == np.float32 and found.x.tolist() == INPUTS
    assert found.y.tolist() == [1, 0, 1, 2]
    assert (found.columns, found.class_names) == (["size", "weight"], ["cat", "dog", "emu"])


@pytest.mark.parametrize(
    "text", [BODY, "Animals\n" + BODY, BODY.replace(",", ";").replace(".", ",")]
)
def test_without_a_header_no_row_is_lost(text):
    found = packed(saved("t.csv", text), "--target", 3)
    assert (found.x.tolist(), found.columns) == (INPUTS, None)


def test_numbers_as_column_names():
    assert packed(saved("a.csv", "0,1,2\n" + BODY), "--target", 2).x.tolist() == INPUTS
    found = packed(saved("b.csv", "400,410,kind\n" + BODY), "--target", "kind", into="b")
    assert (found.x.tolist(), found.columns) == (INPUTS, ["400", "410"])


def test_a_doubtful_first_row_is_asked_about():
    saved("t.csv", "0,1,2\n5,6,1\n7,8,0\n")
    assert "line 1: cannot tell" in refused("t.csv", "--target", 3)
    assert packed("t.csv", "--target", 3, "--header", "no").y.tolist() == [2, 1, 0]
    assert packed("t.csv", "--target", 3, "--header", "yes", into="b").y.tolist() == [1, 0]


def test_a_row_of_numbers_that_ends_like_a_header_is_asked_about():
    assert "cannot tell" in refused(saved("t.csv", "400,410,class\n" + BODY), "--target", 3)
    assert packed(saved("t.csv", "1,y\n2,n\n3,y\n"), "--target", 2).y.tolist() == [1, 0, 1]


def test_a_doubtful_decimal_mark_is_asked_about():
    saved("t.csv", "a;b\n1.234;0\n5;1\n")
    assert "line 2: column 'a' has '1.234'" in refused("t.csv", "--target", "b")
    assert packed("t.csv", "--target", "b", "--decimal", "comma").x[0] == 1234
    found = packed("t.csv", "--target", "b", "--decimal", "point", into="b")
    assert found.x[0] == np.float32(1.234)


def test_columns_can_be_left_out():
    saved("t.csv", 'day,a,"note, free",y\n7/4/13,1,"two\nlines",0\n7/5/13,True,,1\n')
    for into, options in enumerate([["--drop", "1,3"], ["--drop", "day", "--drop", "note, free"]]):
        found = packed("t.csv", "--target", "y", *options, into=str(into))
        assert (found.x.tolist(), found.columns) == ([[1], [1]], ["a"])


LONG = "a,b,kind\r\n" + "1.5,2,3\r\n" * 20000
FAULTS = {
    "line 20002: column 'b' is not numeric: it has '0x10'": LONG + "1,0x10,3",
    "line 20002: the label '3x' is not a number": LONG + "1,2,3x",
    "line 20002: column 'a' has '1,5', but": LONG + '"1,5",2,3',
    "line 3: column 'weight' has '1e39', which is too large": CLEAN.replace(",7,", ",1e39,"),
    "line 3: the row that begins '-0.25' has 2 columns": CLEAN.replace(",7,", ","),
    "line 3: the row that begins '-0.25' has 4 columns": CLEAN.replace(",7,", ",7,5,"),
    "line 3: a quote is opened and never closed": CLEAN.replace("cat", '"cat'),
    "line 3: a stray quote": CLEAN.replace("cat", 'c"at'),
    "line 20002: a NUL byte": LONG + "\0\0\0",
    "UTF-16; save it as UTF-8": CLEAN.encode("utf-16"),
    "line 3: the class name 'c\ufffdt' is not UTF-8": CLEAN.replace("cat", "cät").encode("cp1252"),
    "column 1 is not UTF-8": CLEAN.replace("size", "größe").encode("cp1252"),
    "holds no samples": HEADER,
    "no column 'kind' for --target; its columns are 'size', 'weight', 'sort'": CLEAN.replace(
        "kind", "sort"
    ),
    "columns 1 and 3 are both named 'kind'": CLEAN.replace("size", "kind"),
    "no column left for the inputs": "kind\ncat\n",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_by_line_and_column(cause):
    assert cause in refused(saved("t.csv", FAULTS[cause]), "--target", "kind")


def test_a_broken_first_sample_is_not_taken_for_a_title():
    assert "line 1" in refused(saved("t.csv", "1.5,dog\n" + BODY), "--target", 3)
    assert "line 1" in refused(saved("t.csv", "1.5x,2,dog\n" + BODY), "--target", 3)


@pytest.mark.parametrize(
    "start, filler, cause",
    [
        ("", "1", "limit of 16.0 MB"),
        ('a,b\n1,"', "2\n" + "3" * 998, "line 2: the row is longer than the limit of 16.0 MB"),
        ("", "1,", "limit of 1,000,000"),
    ],
    ids=["line", "quote", "columns"],
)
def test_an_endless_row_is_refused_in_little_memory(start, filler, cause):
    megabyte = gzip.compress((filler * (10**6 // len(filler))).encode())
    saved("t.csv.gz", gzip.compress(start.encode()) + megabyte * 2000)
    assert cause in refused("t.csv.gz", "--target", 1, **data_limit(120))


@pytest.mark.parametrize(
    "text, options, names",
    [
        ("1\n0\n1\n2", [], None),
        ("\ufeffsort\r\n1\r\n0\r\n1\r\n2\r\n", [], None),
        ("1.000e+00\n0.000e+00\n1.000e+00\n2.000e+00\n", [], None),
        (",0\n0,1\n1,0\n2,1\n3,2\n", [], None),
        ("id,y\na,1\nb,0\nc,1\nd,2\n", ["--target", "y"], None),
        ("0\n1\n0\n1\n2\n", ["--labels-header", "yes"], None),
        ("red fox\nold cat\nred fox\nsea cow\n", [], ["old cat", "red fox", "sea cow"]),
        ("Label\nNA\nEU\nNA\nSA\n", ["--target-kind", "class"], ["EU", "NA", "SA"]),
    ],
)
def test_labels_in_a_text_file_of_their_own(text, options, names):
    saved("x.csv", each_line(lambda line: line.rpartition(",")[0], BODY))
    found = packed("x.csv", "--labels", saved("y.csv", text), *options)
    assert (found.x.tolist(), found.y.tolist()) == (INPUTS, [1, 0, 1, 2])
    assert found.class_names == names


def test_a_file_of_labels_that_is_unclear():
    saved("x.npy", np.zeros((2, 3)))
    assert "--labels-header yes" in refused("x.npy", "--labels", saved("y", "animal\ncat\ndog\n"))
    assert "--target" in refused("x.npy", "--labels", saved("y", "1,5\n2,25\n"))
    assert packed("x.npy", "--labels", "y", "--decimal", "comma").y.tolist() == [[1.5], [2.25]]


def test_several_columns_of_labels():
    saved("t.csv", "a,red,round\n0.5,1,1\n1.5,0,1\n")
    for into, target in enumerate(["red,round", "2-3"]):
        found = packed("t.csv", "--target", target, into=str(into))
        assert (found.target, found.class_names) == ("multi_label", ["red", "round"])
        assert found.y.tolist() == [[1, 1], [0, 1]]


def test_classes_that_differ_only_in_spelling_are_asked_about():
    table = saved("t.csv", CLEAN.replace("emu", "Dog.")), "--target", "kind"
    assert "'Dog.' and 'dog' may be one class or two" in refused(*table)
    assert packed(*table, "--target-kind", "class").class_names == ["Dog.", "cat", "dog"]

    wide = saved("wide.csv", CLEAN.replace("emu", "\uff43\uff41\uff54"))
    assert "may be one class or two" in refused(wide, "--target", "kind")


def test_a_name_is_one_name_however_its_letters_are_composed():
    composed, apart = "\u00e9t\u00e9", "e\u0301te\u0301"
    text = f"{apart},{apart}!,who\n0.5,{composed},{apart}\n1.5,{apart},{composed}\n2.5,b,b\n"
    found = packed(saved("t.csv", text), "--target", f"{composed}!", "--group", "who")
    assert (found.columns, found.class_names) == ([composed], ["b", composed])
    assert found.y.tolist() == [1, 1, 0]
    assert len(set(datasets("set/shard-00000.h5")["group"])) == 2


def test_a_row_of_totals_is_no_sample():
    text = "who,a,y\nann,1.5,2.5\nbob,2.5,0.5\nTotal,4,3\n"
    message = refused(saved("t.csv", text), "--target", "y", "--name", "who")
    assert "line 4: the last row sums up the others" in message
    found = packed(saved("t.csv", "y,a\nmean,1.5\nkind,2.5\nmean,4\n"), "--target", "y")
    assert found.y.tolist() == [1, 0, 1]


SHUFFLED = np.random.default_rng(0).permutation(40)
SIGNAL = np.random.default_rng(1).normal(size=40).round(3)


def with_column(name, values, path="t.csv", header=True):
    rows = [f"{SIGNAL[i]},{value},{i // 20}\n" for i, value in enumerate(values)]
    return saved(path, f"a,{name},y\n" * header + "".join(rows))


@pytest.mark.parametrize(
    "name, values",
    [
        ("id", range(1, 41)),
        ("Index", range(5040, 5000, -1)),
        ("tweet id", range(2**60, 2**60 + 40)),
        ("PassengerId", 7 * SHUFFLED + 842302),
        ("sample_ID", [3, 17, 9]),
    ],
)
def test_a_column_that_numbers_the_rows_is_no_input(name, values):
    found = packed(with_column(name, values), "--target", "y")
    assert found.columns == ["a"] and f"leaving out the column '{name}'" in found.stderr
    assert np.array_equal(found.x.ravel(), SIGNAL[: len(values)].astype("f4"))
    kept = packed("t.csv", "--target", "y", "--keep-row-numbers", into="kept")
    assert kept.x[:, 1].tolist() == list(map(float, values))


@pytest.mark.parametrize(
    "name, values",
    [
        ("year", range(1980, 2020)),
        ("income", 7 * SHUFFLED + 842302),
        ("humid", 7 * SHUFFLED),
        ("temperature", range(20, 60)),
        ("rank", SHUFFLED),
        ("NO", 7 * SHUFFLED),
        ("Id_mA", 7 * SHUFFLED + 3),
        ("store_id", [101, 250, 977, 4000, 12345] * 8),
        ("user_id", [*(7 * SHUFFLED[:39]), 7 * SHUFFLED[0]]),
        ("index", SHUFFLED + 0.5),
        ("score", [0, 2, 1, 2, *range(4, 40)]),
        ("rooms", [1, 2, 3]),
    ],
)
def test_other_columns_of_whole_numbers_stay(name, values):
    assert packed(with_column(name, values), "--target", "y").columns == ["a", name]


def test_row_numbers_stay_if_they_are_the_only_input():
    found = packed(with_column("x", range(40)), "--target", "y", "--drop", "a")
    assert found.x.ravel().tolist() == list(range(40))


@pytest.mark.parametrize("name, first", [("step", 0), ("day", 1), ("No", 1)])
def test_a_column_that_counts_under_another_name_is_for_the_user_to_settle(name, first):
    rows = "".join(f"{900 + i},{SIGNAL[i]},{first + i},{i // 20}\n" for i in range(40))
    table = (saved("t.csv", f"id,a,{name},y\n{rows}"), "--target", "y")

    assert f"--drop '{name}', or keep it with --keep-row-numbers --drop 'id'" in refused(*table)
    assert packed(*table, "--drop", name).columns == ["a"]
    assert packed(*table, "--keep-row-numbers", "--drop", "id", into="kept").columns == ["a", name]


@pytest.mark.parametrize(
    "values, inputs",
    [(range(40), 1), (range(1, 41), 1), (range(2, 42), 2), (SHUFFLED, 2), (range(19), 2)],
)
def test_a_column_without_a_name_is_left_out_only_if_it_counts(values, inputs):
    found = packed(with_column("", values, header=False), "--target", 3)
    assert found.x.shape == (len(values), inputs)


def train_on_set():
    sections = {"data": {"train": {"path": "set"}}, "train": {"batch": 8, "steps": 2}}
    stint("train", write_config("c.yaml", model={"name": "mlp"}, **sections), "run.dir=run")


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("keep", [False, True])
def test_validation_and_prediction_take_the_inputs_that_training_did(header, keep):
    choice = ["--keep-row-numbers"] if keep else ["--drop", 2]
    packed(with_column("case", range(40), header=header), "--target", 3, *choice)
    with_column("case", range(1, 21), "new.csv", header)
    found = packed("new.csv", "--target", 3, "--classes-from", "set", into="val")
    assert found.x.shape == (20, 1 + keep) and np.allclose(found.x[:, 0], SIGNAL[:20])

    train_on_set()
    others = [] if header else ["--drop", "3" if keep else "2,3"]
    stint("predict", "run", "new.csv", "-o", "raw.h5", *others)
    stint("predict", "run", "val", "-o", "packed.h5")
    assert np.array_equal(*(datasets(f)["probabilities"] for f in ("raw.h5", "packed.h5")))


@pytest.mark.parametrize("values", [7 * SHUFFLED + 200, range(20, 60), range(40)])
def test_the_target_never_takes_the_place_of_an_input(values):
    packed(with_column("", values, header=False), "--target", 3, "--keep-row-numbers")
    train_on_set()

    assert "--drop" in refusal("predict", "run", "t.csv", "-o", "out.csv")
    saved("t.npy", np.loadtxt("t.csv", delimiter=","))
    assert "without any other columns" in refusal("predict", "run", "t.npy", "-o", "out.csv")


@pytest.mark.parametrize("values", [7 * SHUFFLED + 200, range(20, 60), range(10)])
def test_a_validation_table_without_names_loses_no_column_on_a_guess(values):
    packed(with_column("", values, header=False), "--target", 3)
    rows = "".join(f"0.5,{value},1.5,0\n" for value in values)
    message = refused(saved("val.csv", rows), "--target", 4, "--classes-from", "set")
    assert "val.csv has 3 inputs, but set has 2" in message and "--drop" in message


def test_a_column_far_from_zero_keeps_its_digits():
    times = (1.7e9 + SIGNAL).tolist()
    assert packed(with_column("when", times), "--target", "y").x[:, 1].tolist() == times
    with_column("when", times[:1], "val.csv")
    found = packed("val.csv", "--target", "y", "--classes-from", "set", into="val")
    assert found.x[:, 1].tolist() == times[:1]


def test_a_validation_table_must_have_the_training_sets_columns():
    packed(saved("train.csv", CLEAN), "--target", "kind")
    saved("val.csv", "weight,size,kind\n1,2,cat\n")
    message = refused("val.csv", "--target", "kind", "--classes-from", "set")
    assert "input 1 is 'weight' in val.csv, but 'size' in set" in message
