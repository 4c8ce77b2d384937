"""Stored answers never stand for a candidate whose helpers or model have changed, however those were loaded."""

import importlib
import json
import os
import shutil
import sys
from dataclasses import dataclass
from textwrap import dedent

import pytest
from small_suites import mine, run, write

import evalkit
from evalkit import EvalkitError
from evalkit.backends.loader import BACKENDS
from evalkit.core.classify.freshness import changes_since

GATES = {"right": {"metric": "passed", "at_least": 1.0}}
LOADS_MODEL = """
    import json, pathlib
    model = json.loads(pathlib.Path(__file__).with_name("model.json").read_text())
"""


@pytest.fixture
def src(tmp_path, monkeypatch):
    """A package `app` on sys.path, outside both the suite and the working directory."""
    package = tmp_path / "src" / "app"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "rules.py").write_text("LABEL = 'a'\n")
    (package / "unused.py").touch()
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=":")
    yield package
    for name in [name for name in sys.modules if name.partition(".")[0] == "app"]:
        del sys.modules[name]


def with_model(folder, code, label="a", python="clf:classify", **keys):
    write(
        folder,
        2,
        {"clf": dedent(LOADS_MODEL) + dedent(code)},
        candidates={"mine": {"python": python, **keys}},
        gates=GATES,
    )
    train(folder, label)
    return folder


def train(folder, label):
    (folder / "model.json").write_text(json.dumps({"label": label}))


def run_own(suite, **options):
    return run(suite, candidates=None, **options)


def reused_and_verdict(done):
    return mine(done)["reused"], mine(done)["verdict"]


def resume(suite, first):
    """With all but the first trial still to make."""
    trials = first.folder / "trials.jsonl"
    trials.write_bytes(trials.read_bytes().splitlines(keepends=True)[0])
    return run_own(suite, out=first.folder, resume=True)


# Modules

WAYS_TO_A_HELPER = {
    "from": "from app.rules import LABEL\ndef classify(ticket): return LABEL",
    "relative": "from . import rules\ndef classify(ticket): return rules.LABEL",
    "when called": "def classify(ticket):\n from app import rules\n return rules.LABEL",
    "by name": "import importlib\ndef classify(ticket): return importlib.import_module('app.' + 'rules').LABEL",
    "through a library": "import pydoc\ndef classify(ticket): return pydoc.locate('app.rules').LABEL",
    "by its file": """
        import importlib.util, pathlib
        spec = importlib.util.spec_from_file_location("rules", pathlib.Path(__file__).with_name("rules.py"))
        rules = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(rules)
        def classify(ticket): return rules.LABEL
    """,
}


@pytest.mark.parametrize("code", WAYS_TO_A_HELPER.values(), ids=WAYS_TO_A_HELPER)
def test_an_edited_helper_in_a_src_layout_is_called_anew(code, src, suite):
    (src / "core.py").write_text(dedent(code))
    write(suite, 2, candidates={"mine": {"python": "app.core:classify"}}, gates=GATES)
    first = run_own(suite)
    (src / "unused.py").write_text("# edited")
    second = run_own(suite, reuse=first)
    assert reused_and_verdict(second) == (2, "pass")

    (src / "rules.py").write_text("LABEL = 'b'  # edited\n")
    for earlier in (first, second):
        changed = run_own(suite, reuse=earlier)
        assert reused_and_verdict(changed) == (0, "fail")
    assert mine(changed)["implementation_sha256"] == mine(first)["implementation_sha256"]
    with pytest.raises(EvalkitError, match=r"Changed since it began: the module (app\.)?rules of candidate mine"):
        resume(suite, first)


def test_a_passed_in_function_changes_with_what_it_imports_as_it_runs(src, suite):
    notebook = {"__name__": "__main__"}
    exec(WAYS_TO_A_HELPER["when called"], notebook)
    candidates = {"mine": notebook["classify"]}
    first = run(write(suite, 2, gates=GATES), candidates=candidates)
    assert reused_and_verdict(run(suite, candidates=candidates, reuse=first)) == (2, "pass")
    (src / "rules.py").write_text("LABEL = 'b'  # edited\n")
    assert reused_and_verdict(run(suite, candidates=candidates, reuse=first)) == (0, "fail")


def test_old_code_that_the_session_still_holds_is_never_taken_for_the_edited_file(src, suite):
    (src / "core.py").write_text("def classify(ticket): return 'a'\n")
    write(suite, 2, {"entry": "from app.core import classify"}, candidates={"mine": {"python": "entry:classify"}})
    importlib.import_module("app.core")
    (src / "core.py").write_text("def classify(ticket): return 'b'  # edited\n")
    held = run_own(suite)
    assert "runs app.core as this session imported it" in str(held.summary()["warnings"])
    importlib.reload(sys.modules["app.core"])
    assert run_own(suite, reuse=held).trials["output"].tolist() == ["b", "b"]


@pytest.mark.parametrize(("cached", "reused"), [("return  'a'", 2), ("return 'b' ", 0)], ids=["columns", "code"])
def test_cached_bytecode_that_differs_only_in_its_columns_is_no_edit(cached, reused, src, suite, monkeypatch):
    """Such is the cache that an earlier patch release of Python has left."""
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    file = src / "core.py"
    for body in (cached, "return 'a' "):  # of one size and one time, so Python takes the cache for current
        file.write_text(f"def classify(ticket): {body}\n")
        os.utime(file, (1e9, 1e9))
        sys.modules.pop("app.core", None)
        importlib.import_module("app.core")
    write(suite, 2, {"entry": "from app.core import classify"}, candidates={"mine": {"python": "entry:classify"}})
    assert mine(run_own(suite, reuse=run_own(suite)))["reused"] == reused


def test_the_running_script_is_none_of_a_candidates_modules(suite, tmp_path, monkeypatch):
    script = tmp_path / "script.py"
    script.touch()
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(script), raising=False)
    monkeypatch.delitem(sys.modules, "__mp_main__", raising=False)
    as_multiprocessing_does = "import sys\nsys.modules['__mp_main__'] = sys.modules['__main__']\nf = str"
    first = run_own(write(suite, 2, {"one": as_multiprocessing_does}, candidates={"mine": {"python": "one:f"}}))
    script.write_text("# edited")
    assert mine(run_own(suite, reuse=first))["reused"] == 2


def test_another_candidates_module_does_not_count(suite):
    code = {"one": "def f(ticket): return 'a'", "two": "def f(ticket): return 'a'"}
    candidates = {"other": {"python": "two:f"}, "mine": {"python": "one:f"}}
    first = run_own(write(suite, 2, code, candidates=candidates))
    (suite / "two.py").write_text("def f(ticket): return 'b'")
    assert run_own(suite, reuse=first).usage()["reused"].tolist() == [0, 2]


# Values

WAYS_TO_A_MODEL = {
    "global": ("def classify(ticket): return model['label']", "clf:classify"),
    "object": (
        """
        class Model:
            def __init__(self, label): self.label = label
            def predict(self, tickets): return [self.label for _ in tickets]
        fitted = Model(model['label'])
        """,
        "clf:fitted",
    ),
    "closure": ("classify = (lambda label: lambda ticket: label)(model['label'])", "clf:classify"),
    "class": ("class C:\n label = model['label']\ndef classify(ticket): return C().label", "clf:classify"),
    "beside a lock": (
        "import threading\nheld = [threading.Lock(), model]\ndef classify(ticket): return held[1]['label']",
        "clf:classify",
    ),
}


@pytest.mark.parametrize(("code", "python"), WAYS_TO_A_MODEL.values(), ids=WAYS_TO_A_MODEL)
def test_a_retrained_model_is_called_anew(code, python, suite, capsys):
    first = run_own(with_model(suite, code, python=python))
    assert reused_and_verdict(run_own(suite, reuse=first)) == (2, "pass")
    train(suite, "b")
    assert reused_and_verdict(run_own(suite, reuse=first, quiet=False)) == (0, "fail")
    assert "Nothing of mine is reused, since the value of clf." in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["thread", "process"])
def test_resuming_never_mixes_two_models(executor, suite):
    first = run_own(with_model(suite, WAYS_TO_A_MODEL["global"][0], executor=executor, concurrency=1))
    train(suite, "b")
    with pytest.raises(EvalkitError, match=r"Changed since it began: the value of clf\.model of candidate mine"):
        resume(suite, first)
    train(suite, "a")
    assert resume(suite, first).complete


@pytest.mark.slow
def test_a_value_that_differs_at_every_import_is_no_bar_to_resuming_and_is_named(suite):
    code = "import uuid\nSESSION = uuid.uuid4().hex\ndef classify(ticket): return SESSION and model['label']"
    first = run_own(with_model(suite, code))
    assert "resumed with another value of clf.SESSION" in str(resume(suite, first).summary()["warnings"])
    train(suite, "b")
    with pytest.raises(EvalkitError, match=r"began: the value of clf\.model of"):
        resume(suite, first)


def test_a_moved_project_and_a_renewed_key_change_nothing(suite, tmp_path, monkeypatch):
    code = """
        import os
        HERE = pathlib.Path(__file__).parent
        HEADERS = {"Authorization": "Bearer " + os.environ["SERVICE_KEY"]}
        def classify(ticket): return HERE and HEADERS and model["label"]
    """
    monkeypatch.setenv("SERVICE_KEY", "sk-first-0123456789abcdef")
    first = run_own(with_model(suite, code))
    monkeypatch.setenv("SERVICE_KEY", "sk-second-0123456789abcdef")
    moved = shutil.copytree(suite, tmp_path / "elsewhere" / "suite")
    assert mine(run_own(moved, reuse=first))["reused"] == 2


def test_a_held_module_that_fills_a_cache_is_still_itself(src, suite):
    (src / "core.py").write_text("seen = {}\ndef classify(ticket): return seen.setdefault(ticket, 'a')\n")
    importlib.import_module("app.core")
    first = run_own(write(suite, 2, candidates={"mine": {"python": "app.core:classify"}}))
    assert mine(run_own(suite, reuse=first))["reused"] == 2
    sys.modules["app.core"].seen["ticket 1"] = "b"
    assert mine(run_own(suite, reuse=first))["reused"] == 0


def test_files_takes_a_folder(suite):
    write(suite, 2, {"f": "def f(ticket): return 'a'"}, candidates={"mine": {"python": "f:f", "files": ["weights"]}})
    (suite / "weights" / "deep").mkdir(parents=True)
    (suite / "weights" / "deep" / "1.bin").write_text("1")
    first = run_own(suite)
    (suite / "weights" / ".DS_Store").touch()
    assert mine(run_own(suite, reuse=first))["reused"] == 2
    (suite / "weights" / "deep" / "1.bin").write_text("2")
    assert mine(run_own(suite, reuse=first))["reused"] == 0


@dataclass
class Keyword:
    label: str

    def __call__(self, ticket):
        return self.label


def test_a_dataclass_instance_is_a_candidate_and_its_fields_identify_it(suite):
    first = run(write(suite, 2), candidates=Keyword("a"))
    assert first.trials["passed"].all() and first.candidates == ["Keyword"]
    reused = [mine(run(suite, candidates=[Keyword(label)], reuse=first), "Keyword")["reused"] for label in "ab"]
    assert reused == [2, 0]


# What stays uncovered


def test_reused_trials_that_decide_a_gate_say_what_was_not_compared(suite):
    first = run_own(with_model(suite, WAYS_TO_A_MODEL["beside a lock"][0]))
    assert first.summary()["warnings"] == []
    (warning,) = run_own(suite, reuse=first).summary()["warnings"]
    assert warning.startswith("The gates of mine rest on 2 reused trials.")
    assert "the state of clf.held; a file or a service that it reads as it is called" in warning
    write(suite, 2, candidates={"mine": {"python": "clf:classify"}})
    assert run_own(suite, reuse=first).summary()["warnings"] == []


def test_a_run_that_recorded_nothing_loaded_is_reused_and_says_so_ever_after(suite):
    first = run_own(with_model(suite, WAYS_TO_A_MODEL["global"][0]))
    manifest = json.loads((first.folder / "run.json").read_text())
    del manifest["sources"]["mine"]["loaded"]
    (first.folder / "run.json").write_text(json.dumps(manifest))
    second = run_own(suite, reuse=first.folder)
    for done in (second, run_own(suite, reuse=second)):
        assert mine(done)["reused"] == 2
        assert "a model or helper that it loads as it is imported" in str(done.summary()["warnings"])


# Calibrations, and whole suites


@pytest.mark.slow
def test_a_retrained_judge_loses_its_calibration_but_an_older_calibration_still_matches(suite, tmp_path):
    graded = [{"input": {"ticket": "t", "output": verdict}, "expected": verdict} for verdict in ("pass", "fail")]
    code = dedent(LOADS_MODEL) + "def grade(given): return model['label'] and given['output']"
    judges = tmp_path / "judges"
    keys = {"output": {"v": {"labels": ["pass", "fail"]}}, "labelled_by": "people", "gates": GATES}
    train(write(judges, graded, {"clf": code}, candidates={"j": {"python": "clf:grade"}}, **keys), "a")
    shutil.copy(run_own(judges).folder / "calibration.json", judges)
    write(suite, 1, judges={"fair": {"suite": "../judges", "candidate": "j"}})

    def distrust():
        done = run(suite)
        (found,) = {mine(each)["judges"]["fair"]["distrust"] for each in (done, done.score(out=done.folder / "again"))}
        return found

    assert distrust() is None
    train(judges, "b")
    assert "not of this exact judge" in distrust()
    calibration = json.loads((judges / "calibration.json").read_text())
    del calibration["judges"]["j"]["loaded"]
    (judges / "calibration.json").write_text(json.dumps(calibration))
    assert distrust() is None


@pytest.mark.slow
def test_a_run_says_what_has_changed_in_its_suite_since(suite):
    first = run_own(with_model(suite, WAYS_TO_A_MODEL["global"][0]))

    def changes():
        return changes_since(first._stored, evalkit.load_suite(suite), BACKENDS)

    assert changes() == []
    train(suite, "b")
    (suite / "cases.jsonl").write_text((suite / "cases.jsonl").read_text().replace('"a"', '"b"', 1))
    assert changes() == ["1 case with another reference: 1", "the value of clf.model of candidate mine"]
