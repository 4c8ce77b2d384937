"""batch_size. Batches on a cluster are in test_dask.py."""

import pytest
from real_runs import kinds, lines
from small_suites import mine, numbered, ratio, run, write

PROCESS = {"executor": "process", "concurrency": 1}
WAYS = [({}, ""), ({}, "async "), pytest.param(PROCESS, "", marks=pytest.mark.slow)]


def batched(tmp_path, body, keys=None, prefix="", cases=7, **settings):
    code = f"""
        import evalkit, os, pathlib, time
        {prefix}def classify(tickets):
            with pathlib.Path(__file__).with_name("calls").open("a") as log:
                print("".join(ticket[-1] for ticket in tickets), file=log)
            {body}
    """
    candidate = {"python": "batches:classify", "batch_size": 3, **(keys or {})}
    suite = write(tmp_path / "suite", cases, {"batches": code}, candidates={"mine": candidate}, **settings)
    return run(suite, candidates=None), (suite / "calls").read_text().split()


@pytest.mark.parametrize(("keys", "prefix"), WAYS)
def test_a_batch_that_raises_is_tried_one_by_one_with_every_attempt_on_record(keys, prefix, tmp_path):
    done, calls = batched(tmp_path, "return [{'label': 'a', 'n': 1 / (int(t[-1]) - 5)} for t in tickets]", keys, prefix)
    assert calls == ["123", "456", "4", "5", "6", "7"]
    assert kinds(done.folder) == dict.fromkeys("123467", "ok") | {"5": "exception"}
    assert [output["n"] for output in done.trials["output"][:4]] == [-1 / 4, -1 / 3, -1 / 2, -1]
    assert (mine(done)["attempts"], mine(done)["failed_attempts"]) == (10, {"exception": 4})
    assert "Its batch of 3 failed: ZeroDivisionError" in lines(done.folder)[3]["attempts"][0]["error"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("statement", "keys", "kind"),
    [("time.sleep(60)", {}, "timeout"), pytest.param("os._exit(1)", PROCESS, "crash", marks=pytest.mark.slow)],
)
def test_a_hang_or_a_crash_in_a_batch_fails_one_trial(statement, keys, kind, tmp_path):
    body = f"return [{statement} if t == 'ticket 2' else 'a' for t in tickets]"
    done, _ = batched(tmp_path, body, keys, cases=3, timeout=1 if kind == "timeout" else 60)
    assert kinds(done.folder) == {"1": "ok", "2": kind, "3": "ok"}


@pytest.mark.parametrize(
    ("value", "message"),
    [("['a'] * (len(tickets) + 1)", "2 outputs for 1 input"), ("'a' * len(tickets)", "not a str"), ("None", "a list")],
)
def test_anything_but_an_output_for_each_input_is_an_error(value, message, tmp_path):
    done, _ = batched(tmp_path, f"return {value}", cases=3)
    assert done.trials["error"].str.contains(message).tolist() == [True] * 3


def test_each_output_may_report_its_own_usage_and_k_trials_are_k_inputs(tmp_path):
    done, calls = batched(tmp_path, "return [evalkit.Result('a', cost_usd=0.5) for t in tickets]", cases=2, trials=2)
    assert (calls, mine(done)["cost_usd"], ratio(mine(done)["metrics"]["passed"])) == (["112", "2"], 2, (4, 4))


def test_a_held_out_ticket_is_not_quoted_in_the_attempts_of_its_batch(tmp_path):
    cases = numbered(2)
    cases[1]["held_out"] = True
    done, _ = batched(tmp_path, "raise ValueError(tickets)", cases=cases)
    assert "ticket 2" not in str([line for line in lines(done.folder) if line["id"] == "1"])
