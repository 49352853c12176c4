"""Tables with text, dates and missing values: the rules that a run learns, stores and applies."""

import csv
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import h5py
import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from harness import assert_same_bits, datasets, refusal, stint, write_config
from packing import packed, refused, saved
from tables import evaluated, predicted

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def birds(count=90, seed=0):
    random = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        island = str(random.choice(["Dream", "Biscoe", "Île, far"]))
        seen = datetime(2020, 1, 1) + timedelta(hours=int(random.integers(0, 24 * 500)))
        rows.append(
            {
                "tag": f"bird {seed}-{index}",
                "island": island,
                "mass": "NA" if index % 7 == 3 else f"{random.normal(4000, 300):.1f}",
                "bill": f"{random.normal(40, 3):.2f}",
                "sex": str(random.choice(["male", "female", ""])),
                "seen": seen.strftime("%m/%d/%Y %H:%M"),
                "kind": "big" if island == "Dream" else "small",
            }
        )
    return rows


def table(name, rows, columns=None):
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return name


def train(run, *overrides, **options):
    config = write_config(
        "t.yaml",
        run={"device": "cpu", "threads": 1},
        data={"train": {"path": "set"}},
        model={"name": "mlp", "hidden": []},
        train={"epochs": 6, "batch": 16, "micro_batch": 8},
        optimizer={"name": "adam", "lr": 0.1},
    )
    return stint("train", config, f"run.dir={run}", *overrides, **options)


def described(run):
    return json.loads(datasets(f"{run}/last.h5")["data/description"].tobytes())


def features(run, source):
    """What the model is given, by name."""
    stint("predict", run, source, "-o", "features.h5", "--features", "pre_logits")
    return dict(zip(described(run)["column_names"], datasets("features.h5")["features"].T))


def kinds(text, *options):
    packed(saved("t.csv", text), "--target", "y", *options)
    with h5py.File("set/shard-00000.h5") as file:
        return {column["name"]: column for column in json.loads(file["table"][0])}, file["x"][()]


def column_of(cells):
    rows = (f'"{cell}",{index % 3}.5,{index % 2}\n' for index, cell in enumerate(cells))
    return "c,z,y\n" + "".join(rows)


def days(*moment):
    return (datetime(*moment, tzinfo=UTC) - EPOCH).total_seconds() / 86400


def test_the_features_are_those_of_scikit_learn():
    rows, new = birds(), birds(30, seed=1)
    new[0] |= {"island": "Atlantis", "bill": ""}
    new[1] |= {"seen": ""}
    packed(table("t.csv", rows), "--target", "kind")
    assert "leaving out the column 'tag'" in train("run").stderr
    found = features("run", table("new.csv", new, ["seen", "sex", "bill", "mass", "island"]))

    def number(row, name):
        if row[name] in ("", "NA"):
            return np.nan
        if name == "seen":
            return days(*datetime.strptime(row[name], "%m/%d/%Y %H:%M").timetuple()[:5])
        return float(row[name])

    expected = {}
    for name in ("mass", "bill", "seen"):
        known, given = ([[number(row, name)] for row in part] for part in (rows, new))
        imputer = SimpleImputer().fit(known)
        scaler = StandardScaler().fit(imputer.transform(known))
        expected[name] = scaler.transform(imputer.transform(given))[:, 0]
    expected["mass is missing"] = [row["mass"] == "NA" for row in new]
    for name in ("island", "sex"):
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        encoder.fit([[row[name]] for row in rows])
        for text, hot in zip(encoder.categories_[0], encoder.transform([[r[name]] for r in new]).T):
            expected[f"{name}={text}" if text else f"{name} is missing"] = hot
    for cycle, length in (("day", 1), ("week", 7), ("year", 365.2425)):
        angles = 2 * np.pi * np.array([number(row, "seen") for row in new]) / length
        expected[f"seen sin {cycle}"] = np.nan_to_num(np.sin(angles))
        expected[f"seen cos {cycle}"] = np.nan_to_num(np.cos(angles))

    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name] == pytest.approx(np.float64(values), abs=2e-4), name

    notes = stint("predict", "run", "new.csv", "-o", "out.csv").stderr
    assert "in 1 row the column 'island' has a category that training never saw" in notes
    assert "in 1 row the column 'bill' is missing" in notes


@pytest.mark.parametrize("split", [["val=0.3"], ["folds=3", "fold=1"]])
def test_no_held_out_row_reaches_the_rules(split):
    split = [f"data.split.{key}" for key in split]
    rows = birds()
    packed(table("t.csv", rows), "--target", "kind", into="first")
    train("first-run", "data.train.path=first", *split)
    held = [int(row["name"]) for row in predicted("first-run", "--set", "val")]

    for index in held[:6]:
        rows[index] |= {"island": "Aaa", "mass": "4900", "bill": "", "seen": "01/31/2023 00:00"}
    packed(table("t.csv", rows), "--target", "kind")
    train("run", *split)
    assert described("run") == described("first-run")

    kept = [row for index, row in enumerate(rows) if index not in held]
    packed(table("kept.csv", kept), "--target", "kind", into="kept")
    packed(table("held.csv", [rows[index] for index in held]), "--target", "kind", into="held")
    train("by-hand", "data.train.path=kept", "data.val.path=held")
    assert described("run") == described("by-hand")
    first, second = datasets("run/last.h5"), datasets("by-hand/last.h5")
    assert all(np.array_equal(first[key], second[key]) for key in first if "digest" not in key)
    assert np.array_equal(*(datasets(f"{r}/metrics.h5")["val/loss"] for r in ("run", "by-hand")))


def test_a_table_keeps_its_bits_over_stops_ranks_shards_and_in_place():
    packed(table("t.csv", birds()), "--target", "kind", "--group", "tag")
    packed("t.csv", "--target", "kind", "--group", "tag", "--shard-size", 0.001, into="many")
    split = ["data.split.val=0.2", "data.split.group=/group"]
    train("run", *split)
    train("broken", *split, "--stop-after", 7, status=None)
    train("broken", *split, "data.train.path=many", ranks=2)
    assert_same_bits("run", "broken")

    in_place = ["data.train.path=t.csv", "data.train.target=kind", "data.split.val=0.2"]
    train("raw", *in_place, "data.split.group=tag", ranks=2)
    assert_same_bits("run", "raw")
    assert predicted("raw", "--set", "val") != [] and evaluated("raw")["val"]["samples"] == 18

    rows = birds()
    rows[5]["mass"] = "4000"
    table("t.csv", rows)
    changed = train("raw", *in_place, "data.split.group=tag", "train.epochs=7", status=2)
    assert "t.csv has changed" in changed.stderr


def test_raw_and_packed_tables_give_the_same_scores_and_predictions():
    packed(table("t.csv", birds()), "--target", "kind")
    train("run")
    new = [row for row in birds(40, seed=2) if row["island"] != "Biscoe"]
    new[0]["island"] = "Atlantis"
    packed(table("new.csv", new), "--target", "kind", "--classes-from", "set", into="new")
    table("turned.csv", new, list(new[0])[:0:-1])

    rows = predicted("run", "new")
    assert [row["true"] for row in rows] == [row["kind"] for row in new]
    assert rows == predicted("run", "new.csv") == predicted("run", "turned.csv")
    stint("predict", "run", "turned.csv", "-o", "two.csv", ranks=2)
    assert Path("two.csv").read_bytes() == Path("out.csv").read_bytes()

    scores = [evaluated("run", f"data.test.path={path}")["test"] for path in ("new", "turned.csv")]
    right = np.mean([row["true"] == row["predicted"] for row in rows])
    assert scores[0] == scores[1] and scores[0]["metrics"]["accuracy"] == pytest.approx(right)
    assert right > 0.8

    new[1]["kind"], new[2]["kind"] = "NA", "=huge"
    assert [row["true"] for row in predicted("run", table("odd.csv", new))][1:3] == ["", "'=huge"]
    assert (
        "odd.csv: /y[1] is '=huge'"
        in stint("eval", "run", "data.test.path=odd.csv", status=2).stderr
    )
    assert "true" not in predicted("run", table("bare.csv", new, list(new[0])[:-1]))[0]

    table("less.csv", new, ["island", "mass", "sex", "seen", "kind"])
    assert "lacks the column 'bill'" in refusal("predict", "run", "less.csv", "-o", "out.csv")
    for row in new:
        row["bill"] = "40000"
    assert (
        "'bill' goes from"
        in stint("predict", "run", table("big.csv", new), "-o", "out.csv", status=2).stderr
    )


def test_a_run_on_plain_numbers_fills_in_what_other_tables_lack():
    rows = [{"a": index % 5, "b": index % 7 + 0.5, "y": index / 8} for index in range(40)]
    packed(table("t.csv", rows), "--target", "y")
    assert dict(h5py.File("set/shard-00000.h5").attrs)["version"] == 1
    table("val.csv", [{"y": 1.5, "b": 1, "a": ""}, {"y": 2.5, "b": 1, "a": 2}])
    train("run", "data.val.path=val.csv")
    first, second = predicted("run", "val.csv")
    assert first["predicted"] == second["predicted"] and (first["true"], second["true"]) == (
        "1.5",
        "2.5",
    )


def test_a_category_stays_one_where_a_table_has_only_its_numbers():
    packed(saved("t.csv", column_of(["0", "01", "3+"] * 10)), "--target", "y")
    train("run")
    packed(saved("new.csv", column_of(["1", "0", "1.0"])), "--target", "y", into="new")
    for source in ("new", "new.csv"):
        found = features("run", source)
        assert list(found["c=1"]) == [1, 0, 1] and not found["c=3+"].any()


def test_rare_categories_share_a_feature_with_unseen_ones():
    packed(saved("t.csv", column_of(["a", "b"] * 10 + ["once", "only"])), "--target", "y")
    train("run")
    found = features("run", saved("new.csv", column_of(["a", "once", "never", "NA"])))
    assert list(found) == ["c=a", "c=b", "c is other", "z"]
    assert list(found["c is other"]) == [0, 1, 1, 0]


def test_a_category_is_found_in_other_capitals():
    packed(saved("t.csv", column_of(["male", "female"] * 10)), "--target", "y")
    train("run")
    packed(saved("new.csv", column_of(["MALE", "Female"])), "--target", "y", into="new")
    for source in ("new", "new.csv"):
        found = features("run", source)
        assert (list(found["c=male"]), list(found["c=female"])) == ([1, 0], [0, 1])


def test_weights_are_refused_for_other_categories():
    packed(saved("t.csv", column_of(["a", "b"] * 10)), "--target", "y")
    packed(saved("u.csv", column_of(["b", "c"] * 10)), "--target", "y", into="other")
    train("run")
    train("again", "model.weights=run")
    message = train("tuned", "model.weights=run", "data.train.path=other", status=2).stderr
    assert "'c=a'" in message and "'c=b'" in message


DATES = {
    "2013-07-24": days(2013, 7, 24),
    "2013-07": days(2013, 7, 1),
    "2013/7/24 5:06": days(2013, 7, 24, 5, 6),
    "2013-07-24T05:06:07.5Z": days(2013, 7, 24, 5, 6, 7, 500000),
    "2013-07-24 05:06:07+02:00": days(2013, 7, 24, 3, 6, 7),
    "1969-12-31 23:00:00 -0130": days(1970, 1, 1, 0, 30),
    "7/24/13 12:05 AM": days(2013, 7, 24, 0, 5),
    "7/4/99 1:05:00 pm": days(1999, 7, 4, 13, 5),
    "04.07.2013": days(2013, 7, 4),
    "4 July 2013": days(2013, 7, 4),
    "Jul 4, 2013 10:00": days(2013, 7, 4, 10),
    "29-Feb-12": days(2012, 2, 29),
    "18:00": 0.75,
    "NaT": np.nan,
}


def test_dates_become_days():
    columns, x = kinds(column_of(DATES))
    assert columns["c"] == {"name": "c", "kind": "date", "order": "month-first", "missing": True}
    assert x[:, 0] == pytest.approx(list(DATES.values()), abs=1e-9, rel=0, nan_ok=True)


def test_the_order_of_day_and_month_is_never_guessed():
    unclear = column_of(["01/02/2024", "03/04/2024"])
    assert "line 2: column 'c' has '01/02/2024'" in refused(
        saved("t.csv", unclear), "--target", "y"
    )
    assert kinds(unclear, "--dates", "day-first")[1][0, 0] == days(2024, 2, 1)

    train("run", "train.batch=2", "train.micro_batch=2")
    expected = predicted("run", saved("iso.csv", column_of(["2024-02-01"])))
    assert predicted("run", saved("same.csv", column_of(["01/02/2024"]))) == expected
    told = predicted("run", saved("other.csv", column_of(["02/01/2024", "02/13/2024"])))
    assert told[0] == expected[0]


DOUBTFUL = {
    "line 42: column 'c' is not numeric: it has 'n.d.'": [*np.arange(40) * 1.5, "n.d."],
    "line 2: column 'c' is not numeric: it has '0 kg'": [f"{i} kg" for i in range(30)],
    "line 2: column 'c' is not numeric: it has '$0'": [f"${i}" for i in range(30)],
    "line 4: column 'c' is not all dates: it has '2023-02-30'": ["2023-02-01"] * 2 + ["2023-02-30"],
    "with the day first, but also '01/13/2024'": ["13/01/2024", "01/13/2024"],
}


@pytest.mark.parametrize("cause", DOUBTFUL)
def test_faulty_numbers_and_dates_become_categories_only_on_request(cause):
    assert cause in refused(saved("t.csv", column_of(DOUBTFUL[cause])), "--target", "y")
    assert kinds(column_of(DOUBTFUL[cause]), "--categories", "c")[0]["c"]["kind"] == "category"


def test_free_text_is_left_out():
    found = packed(saved("t.csv", column_of(f"note {i}" for i in range(10002))), "--target", "y")
    assert found.columns == ["z"] and "leaving out the column 'c'" in found.stderr
    saved("t.csv", column_of(["été", "hiver"]).encode("cp1252"))
    assert "line 2: column 'c' is not UTF-8" in refused("t.csv", "--target", "y")


def test_rows_without_a_target_are_left_out():
    found = packed(saved("t.csv", "a,y\n1,cat\n2,\n3,NA\n4,dog\n"), "--target", "y")
    assert found.x[:, 0].tolist() == [1, 4] and found.class_names == ["cat", "dog"]
    assert "leaving out 2 rows whose target is missing, from line 3 on" in found.stderr

    saved("t.csv", "a,y\n1,EU\n2,NA\n3,\n")
    assert "line 3: the label 'NA' may be" in refused("t.csv", "--target", "y")
    found = packed("t.csv", "--target", "y", "--target-kind", "class", into="codes")
    assert found.class_names == ["EU", "NA"] and len(found.y) == 2
