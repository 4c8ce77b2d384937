"""Four public suites run unchanged, and give their published figures."""

import csv
import json
import shutil
from functools import reduce

import pytest
from pytest import approx

import evalkit


@pytest.mark.parametrize("name", ["hint3", "llmbar", "tau-bench"])
def test_the_published_figures(public_data, tmp_path, name):
    expected = json.loads((public_data / name / "expected.json").read_text(encoding="utf-8"))
    results = evalkit.run(public_data / name, out=tmp_path / "run").summary()["candidates"]
    assert results.keys() == expected["candidates"].keys()
    for candidate, figures in expected["candidates"].items():
        found = {path: reduce(dict.get, path.split("."), results[candidate]) for path in figures}
        assert found == approx(figures, abs=expected["tolerance"]), candidate


def test_banking77(public_data, tmp_path):
    metrics = evalkit.run(public_data / "banking77", out=tmp_path / "run").summary()["candidates"]["tfidf"]["metrics"]
    assert metrics["shape"]["count"] == metrics["passed"]["of"] == 3080
    assert metrics["passed"]["count"] == approx(2764, abs=15)  # it varies with scikit-learn's version


@pytest.mark.parametrize("threshold", ["0.1", "0.7"])
def test_scoring_hint3_again_gives_the_figures_of_another_threshold(public_data, tmp_path, threshold):
    suite = shutil.copytree(public_data / "hint3", tmp_path / "hint3", copy_function=shutil.copyfile)
    done = evalkit.run(suite, out=tmp_path / "run")
    (suite / "suite.toml").write_text((suite / "suite.toml").read_text().replace("= 0.4", f"= {threshold}"))
    results = done.score(out=tmp_path / "again").summary()["candidates"]
    with (suite / "published_thresholds.csv").open() as file:
        published = [row for row in csv.DictReader(file) if float(row["Threshold"]) == approx(float(threshold))]
    assert len(published) == 5
    for row in published:
        result = results[row["system"]]
        found = result["metrics"]["passed"]["value"], result["labels"]["intent"]["mcc"]
        assert found == approx((float(row["Accuracy"]), float(row["MCC"])))


def test_hint3_cannot_tell_dialogflow_from_haptik(public_data, tmp_path):
    done = evalkit.run(public_data / "hint3", candidates=["dialogflow", "haptik"], out=tmp_path / "run")
    found = evalkit.compare(done).summary()
    assert (found["cases"], found["verdict"]) == (397, "inconclusive")
    assert found["difference"] == approx(0.6599496221662469 - 0.6876574307304786)
    assert len(found["broken"]) - len(found["fixed"]) == 11
