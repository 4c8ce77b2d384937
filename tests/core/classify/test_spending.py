"""reuse, the dry run and max_cost, by the requests that a loopback server gets."""

import json

import pytest
from chat_server import ChatServer, error, openai
from small_suites import command, mine, numbered, ratio, run, write

import evalkit
from evalkit import EvalkitError
from evalkit.backends.loader import BACKENDS
from evalkit.core.options import Options
from evalkit.core.runner import forecast_run

DIME = {"input": 100, "output": 0}  # a call, at the server's 1,000 tokens


@pytest.fixture
def server():
    with ChatServer() as started:
        started.reply = lambda request: openai("pass" if request.body["model"] == "judge" else "a")
        yield started


@pytest.fixture
def model(server):
    def keys(name="m", **more):
        found = {"api": "openai", "model": name, "base_url": server.url, "concurrency": 1, "price": DIME, **more}
        return {key: value for key, value in found.items() if value is not None}

    return keys


@pytest.fixture
def suite(tmp_path, model):
    def build(cases=3, candidates=None, judge=None, **settings):
        if judge:
            graded = [{"input": {"ticket": "t", "output": "o"}, "expected": "pass"}]
            write(tmp_path / "judge", graded, output={"v": {"labels": ["pass", "fail"]}}, candidates={"j": judge})
            settings["judges"] = {"fair": {"suite": "../judge", "candidate": "j"}}
        return write(tmp_path / "suite", cases, candidates=candidates or {"mine": model()}, **settings)

    return build


@pytest.fixture
def ask(server):
    """A run, and the (model, ticket) of each request that it made."""

    def asked(suite, **options):
        server.requests.clear()
        done = run(suite, **{"candidates": None} | options)
        return done, [(request.body["model"], request.ticket) for request in server.requests]

    return asked


# Reuse


def test_only_the_changed_candidate_and_the_changed_cases_are_paid_for(suite, model, ask):
    first, _ = ask(suite(3, {"mine": model(), "other": model("n")}))
    cases = numbered(4)
    cases[0] |= {"id": "renamed", "expected": "b"}
    cases[1]["input"] = "edited"
    again, asked = ask(suite(cases, {"moved": model(), "other": model("n2")}), reuse=first)
    assert asked == [("m", "edited"), ("m", "ticket 4"), *(("n2", case["input"]) for case in cases)]
    moved = again.trials.query("candidate == 'moved'")
    assert moved["reused"].tolist() == [True, False, True, False]
    assert moved["passed"].tolist() == [False, True, True, True]
    used = again.usage()[["reused", "cost_usd", "spent_usd"]].to_numpy().tolist()
    assert used == [[2, 0.4, 0.2], [0, 0.4, 0.4]]
    assert (mine(again, "moved")["reused"], mine(again, "moved")["spent_usd"]) == (2, 0.2)
    assert "Reused 2 trials. This run spent $0.60." in repr(evalkit.load_run(again.folder))
    assert len(ask(suite(cases, {"moved": model()}))[1]) == 4  # there is no hidden cache


def test_what_the_first_release_misasked_or_misread_is_called_again(suite, ask, server):
    server.reply = lambda request: openai("" if request.ticket == "ticket 2" else "a")
    folder = suite([*numbered(2), {"id": "3", "input": {"messages": ["ticket 3"]}, "expected": "a"}])
    first, _ = ask(folder)
    assert ask(folder, reuse=first)[1] == []
    manifest = first.folder / "run.json"
    manifest.write_text(manifest.read_text().replace(f'"evalkit": "{evalkit.__version__}"', '"evalkit": "0.1.0"'))
    assert ask(folder, reuse=first.folder)[1] == [("m", "ticket 2"), ("m", "ticket 3")]


@pytest.mark.parametrize(("params", "calls"), [({}, 0), ({"tools": [{"type": "function"}]}, 2)])
def test_the_second_releases_answers_with_tools_are_called_again(params, calls, suite, model, ask):
    folder = suite(2, {"mine": model(params=params)})
    first, _ = ask(folder)
    manifest = first.folder / "run.json"
    manifest.write_text(manifest.read_text().replace(f'"evalkit": "{evalkit.__version__}"', '"evalkit": "0.2.0"'))
    assert len(ask(folder, reuse=first.folder)[1]) == calls


def test_k_trials_stay_k_calls_and_cases_with_one_input_keep_their_own(suite, ask, server):
    server.reply = lambda request: openai(str(len(server.requests)))
    folder = suite([{"input": "same", "expected": "a"}] * 2)
    first, _ = ask(folder, trials=2)
    again, asked = ask(folder, trials=3, reuse=first.folder)
    assert (again.trials["output"].tolist(), len(asked)) == (["1", "2", "1", "3", "4", "2"], 2)
    assert ask(folder, trials=3, reuse=again)[1] == []


def test_errors_are_called_again_and_never_improve_a_gate_on_completed(suite, model, ask, server):
    folder = suite(3, {"mine": model(retries=0)}, gates={"up": {"metric": "completed", "at_least": 1.0}})
    healthy, server.reply = server.reply, lambda request: error(500) if request.ticket == "ticket 2" else openai("a")
    first, _ = ask(folder)
    server.reply = healthy
    second, asked = ask(folder, reuse=first)
    assert asked == [("m", "ticket 2")]
    for done in (second, ask(folder, reuse=second)[0]):
        assert (ratio(mine(done)["metrics"]["completed"]), mine(done)["verdict"]) == ((3, 3), "fail")


@pytest.mark.parametrize(("structured", "calls"), [(True, 3), (False, 0)])
def test_a_new_label_changes_the_request_only_where_the_schema_is_sent(structured, calls, suite, model, ask):
    candidates = {"mine": model(structured=structured)}
    first, _ = ask(suite(3, candidates))
    assert len(ask(suite(3, candidates, output={"label": {"labels": list("abc")}}), reuse=first)[1]) == calls


def test_reused_trials_get_todays_price_and_checks(suite, model, ask):
    first, _ = ask(suite(2, {"mine": model(price=None)}))
    own = {"code": {"own": "def odd(case, output): return case['id'] == '1'"}, "checks": {"odd": {"python": "own:odd"}}}
    again, asked = ask(suite(2, **own), reuse=first)
    assert (asked, mine(again)["cost_usd"], mine(again)["spent_usd"]) == ([], 0.2, 0)
    assert evalkit.load_run(again.folder).trials["check_odd"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "fee"),
    [({"cost": 0.001}, {"cost": 0.1}, 100), ({"cost": 0.001}, {}, None), ({}, {"price": None}, None)],
)
def test_a_corrected_price_reaches_the_fee_gate_through_reuse_and_rescoring(suite, model, ask, tmp_path, old, new, fee):
    def priced(keys):
        candidate = model(**keys) if "price" in new else {"python": "own:answer", **keys}
        gates = {"cheap": {"metric": "cost_usd_per_1000", "at_most": 100 if "price" in new else 2}}
        return suite(2, {"mine": candidate}, code={"own": "def answer(ticket): return 'a'"}, gates=gates)

    first, _ = ask(priced(old))
    assert mine(first)["verdict"] == "pass"
    for later in (ask(priced(new), reuse=first)[0], first.score(out=tmp_path / "again")):
        assert (mine(later)["cost_usd_per_1000"], mine(later)["verdict"]) == (fee, "fail" if fee else "inconclusive")


def test_a_verdict_is_reused_where_the_judge_and_the_output_are_the_same(suite, model, ask, server):
    first, _ = ask(suite(judge=model("judge")))
    usual = server.reply
    server.reply = lambda request: openai("b") if request.ticket == "ticket 2" else usual(request)
    changed = {"mine": model("m2")}
    again, asked = ask(suite(3, changed, model("judge")), reuse=first)
    assert [ticket for name, ticket in asked if name == "judge"] == ["ticket 2\n\nb"]
    assert [mine(again)["judges"]["fair"][key] for key in ("reused", "cost_usd", "spent_usd")] == [2, 0.3, 0.1]
    _, asked = ask(suite(3, changed, model("judge", params={"seed": 1})), reuse=again)
    assert [name for name, _ in asked] == ["judge"] * 3


def test_reused_verdicts_that_decide_a_gate_say_what_was_not_compared(suite, model, ask):
    folder = suite(judge=model("judge"), gates={"fair": {"metric": "fair", "at_least": 0.5}})
    again, _ = ask(folder, reuse=ask(folder)[0])
    said = "The gate on judge fair rests on 3 reused verdicts. Reuse cannot see a change to: the model behind its name."
    assert any(warning.startswith(said) for warning in again.summary()["warnings"])


def test_a_recording_is_read_again_by_id_and_is_no_spending(suite, ask):
    folder = suite(2, {"mine": {"recorded": "r.csv", "cost": 5}})
    (folder / "r.csv").write_text("id,label\n1,a\n2,b\n")
    first, _ = ask(folder, max_cost=1)
    swapped = [{"id": "1", "input": "ticket 2", "expected": "a"}, {"id": "2", "input": "ticket 1", "expected": "a"}]
    again, _ = ask(suite(swapped, {"mine": {"recorded": "r.csv", "cost": 5}}), reuse=first)
    assert (again.trials["passed"].tolist(), mine(again)["cost_usd"], mine(again)["spent_usd"]) == (
        [True, False],
        10,
        0,
    )


def test_resuming_after_a_case_is_added_points_to_reuse(suite, ask):
    first, _ = ask(suite(3))
    with pytest.raises(EvalkitError, match=f'added.*`reuse="{first.folder}"`'):
        ask(suite(4), out=first.folder, resume=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reuse": True}, "no hidden cache"),
        ({"reuse": "absent"}, "holds no run.json"),
        *(({"max_cost": value}, "an amount above 0") for value in (0, -1, float("nan"), "2", True)),
    ],
)
def test_a_bad_option_is_refused_before_the_run(options, message, suite, ask, tmp_path):
    with pytest.raises(EvalkitError, match=message):
        ask(suite(), **options)
    assert not (tmp_path / "run-1").exists()


# The dry run


def test_a_dry_run_counts_the_calls_that_the_run_then_makes(suite, model, ask, server):
    candidates = {"mine": model(), "free": {"python": "own:f"}}
    first, _ = ask(suite(2, candidates, model("judge"), code={"own": "def f(ticket): return ticket"}))
    cases = [*numbered(2), {"id": "long", "input": "word " * 800, "expected": "a"}]
    loaded = evalkit.load_suite(suite(cases, candidates, model("judge")))
    server.requests.clear()
    foreseen = forecast_run(loaded, Options(reuse=first, trials=2), BACKENDS).set_index("name")
    assert not server.requests
    assert foreseen[["calls", "reused"]].to_numpy().tolist() == [[4, 2], [4, 2], [8, 4]]
    assert foreseen.loc["mine", "input_tokens"] == pytest.approx(2000, rel=0.05)
    assert foreseen.loc["mine", "cost_usd"] == pytest.approx(0.2, rel=0.05)
    assert foreseen["cost_usd"].isna().tolist() == [False, True, False]
    _, asked = ask(loaded.folder, reuse=first, trials=2)
    assert sorted(name for name, _ in asked) == ["judge"] * 8 + ["m"] * 4


@pytest.mark.slow
def test_the_commands_dry_run_needs_no_key_and_writes_nothing(suite, model, server, tmp_path):
    cases = [{"input": {"subject": "Hi", "text": "Help"}, "expected": "a"}] * 3
    folder = suite(cases, {"mine": model(api_key_env="NO_SUCH_VARIABLE")})
    before = set(tmp_path.rglob("*"))
    done = command("run", folder, "--dry-run", "--json", cwd=tmp_path)
    assert "would make 3 calls, at an estimated $" in done.stderr
    assert "does not reach the model: subject" in done.stderr
    assert json.loads(done.stdout)["estimates"][0]["calls"] == 3
    assert set(tmp_path.rglob("*")) == before and not server.requests


# max_cost


@pytest.mark.slow
def test_the_cap_is_exit_2_and_holds_for_the_whole_run_which_resumes(suite, ask, server, tmp_path):
    folder, out = suite(12), tmp_path / "out"
    said = command("run", folder, "--max-cost", "1", "--no-report", "--out", out, code=2).stderr
    assert "has spent $1.00, which reaches --max-cost 1" in said and "--resume" in said
    assert (len(server.requests), evalkit.load_run(out).summary()["complete"]) == (10, False)
    assert forecast_run(folder, Options(out=out, resume=True), BACKENDS)["calls"].tolist() == [2]
    with pytest.raises(EvalkitError, match="has spent"):
        ask(folder, out=out, resume=True, max_cost=1)
    assert not server.requests
    done, asked = ask(folder, out=out, resume=True, max_cost=1.2)
    assert (len(asked), done.summary()["complete"], mine(done)["spent_usd"]) == (2, True, 1.2)


def test_the_calls_under_way_at_the_cap_are_all_kept(suite, model, ask, server, tmp_path):
    with pytest.raises(EvalkitError, match="has spent"):
        ask(suite(40, {"mine": model(concurrency=4)}), max_cost=0.5)
    assert len(server.requests) == 5
    assert evalkit.load_run(tmp_path / "run-1").trials["completed"].sum() == len(server.requests)


@pytest.mark.thorough
def test_retries_count_towards_the_cap(suite, ask, server):
    server.reply = lambda request: openai("", "error")
    with pytest.raises(EvalkitError, match="has spent"):
        ask(suite(), max_cost=0.2)
    assert [request.ticket for request in server.requests] == ["ticket 1"] * 2


def test_judges_count_towards_the_cap_and_reused_trials_do_not(suite, model, ask, server):
    first, _ = ask(suite(2))
    with pytest.raises(EvalkitError, match="has spent"):
        ask(suite(3, judge=model("judge")), reuse=first, max_cost=0.3)
    assert [request.body["model"] for request in server.requests] == ["m", "judge", "judge"]


def test_a_functions_reported_cost_counts(suite, tmp_path):
    with pytest.raises(EvalkitError, match=r"has spent \$1.20"):
        run(suite(9), candidates={"mine": lambda ticket: evalkit.Result("a", cost_usd=0.4)}, max_cost=1)
    assert evalkit.load_run(tmp_path / "run-1").trials["completed"].sum() == 3


@pytest.mark.parametrize("who", ["mine", "judge fair"])
def test_a_model_of_unknown_price_is_refused_before_any_call(who, suite, model, ask, server, tmp_path):
    folder = suite(3, {"mine": model(price=None)}) if who == "mine" else suite(judge=model("judge", price=None))
    with pytest.raises(EvalkitError, match=f"the price of {who} is unknown"):
        ask(folder, max_cost=1)
    assert not server.requests and not (tmp_path / "run-1").exists()


def test_an_answer_without_usage_stops_a_capped_run(suite, ask, server):
    server.reply = lambda request: openai("a", usage=None)
    with pytest.raises(EvalkitError, match="spending cannot be capped"):
        ask(suite(), max_cost=1)
    assert len(server.requests) == 1
