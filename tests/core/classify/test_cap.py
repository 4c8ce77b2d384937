"""`max_cost` reserves each call's price, so it holds however the calls are made. A cluster is in test_dask.py."""

import pickle
import re
import time

import pytest
from chat_server import HANG, ChatServer, openai
from small_suites import mine, run, write

import evalkit
from evalkit import EvalkitError
from evalkit.core.runner import Stopped

DOLLAR = {"input": 1000, "output": 0}  # a call, at the server's 1,000 tokens
CODE = """
    import asyncio, evalkit, pathlib, time

    def billed(*tickets):
        with pathlib.Path(__file__).with_name("bill").open("a") as bill:
            bill.write("$" * len(tickets))
        return evalkit.Result("a", cost_usd=1)

    def plain(ticket):
        answer = billed(ticket)
        time.sleep(0.05)
        return answer

    async def awaited(ticket):
        answer = billed(ticket)
        await asyncio.sleep(0.05)
        return answer

    def batched(tickets):
        return [billed(*tickets)] * len(tickets)

    def slow_after_the_first(ticket):
        answer = billed(ticket)
        time.sleep(0 if ticket == "ticket 1" else 30)
        return answer

    def slow(ticket):
        billed(ticket)
        time.sleep(30)
"""
WAYS = [
    pytest.param("plain", {"concurrency": 64}, id="threads"),
    pytest.param("awaited", {"concurrency": 64}, id="async"),
    pytest.param("batched", {"batch_size": 50}, id="batch"),
    pytest.param("batched", {"batch_size": 2, "concurrency": 8}, id="batches"),
    pytest.param("plain", {"executor": "process", "concurrency": 8}, id="processes", marks=pytest.mark.slow),
]


def paid(suite, function, keys, cases=70, **settings):
    return write(suite, cases, {"paid": CODE}, candidates={"mine": {"python": f"paid:{function}", **keys}}, **settings)


def bill(suite):
    return len((suite / "bill").read_text())


@pytest.mark.parametrize("declared", [{"cost": 1}, {}], ids=["declared", "reported"])
@pytest.mark.parametrize(("function", "keys"), WAYS)
def test_three_dollars_buy_three_calls(function, keys, declared, suite):
    with pytest.raises(EvalkitError, match=r"has spent \$3.00"):
        run(paid(suite, function, keys | declared), candidates=None, max_cost=3)
    assert bill(suite) == 3


@pytest.mark.parametrize(("function", "keys"), WAYS[:4])
def test_a_cap_that_suffices_stops_nothing(function, keys, suite):
    done = run(paid(suite, function, keys, cases=20), candidates=None, max_cost=20)
    assert (done.complete, bill(suite)) == (True, 20)


def test_once_the_price_is_known_the_calls_go_together(suite):
    under_way = []

    def waits_for_the_others(ticket):
        under_way.append(ticket)
        while 1 < len(under_way) < 5:
            time.sleep(0.01)
        return evalkit.Result("a", cost_usd=1)

    done = run(write(suite, 5), candidates={"mine": waits_for_the_others}, concurrency=4, max_cost=5, timeout=30)
    assert done.trials["passed"].all()


@pytest.mark.thorough
def test_a_call_that_times_out_keeps_its_reservation_also_after_resuming(suite, out):
    paid(suite, "slow_after_the_first", {"concurrency": 8}, timeout=0.5)
    for options in ({}, {"retry_errors": True}):
        with pytest.raises(EvalkitError, match=r"has spent \$3.00 \(counting 2 calls that gave no answer"):
            run(suite, candidates=None, out=out, max_cost=3, **options)
        assert bill(suite) == 3


@pytest.mark.thorough
def test_timeouts_at_a_price_that_nobody_knows_stop_a_capped_run(suite):
    with pytest.raises(EvalkitError, match="3 calls timed out before any had reported its cost"):
        run(paid(suite, "slow", {"concurrency": 8}, timeout=0.3), candidates=None, max_cost=100)
    assert bill(suite) == 3


@pytest.fixture
def server():
    with ChatServer() as started:
        yield started


def model(suite, server, **settings):
    keys = {"api": "openai", "model": "m", "base_url": server.url, "concurrency": 64, "price": DOLLAR}
    cases = [{"input": f"{number} " + "word" * 1000, "expected": "a"} for number in range(70)]
    return write(suite, cases, candidates={"mine": keys}, **settings)


def test_a_models_calls_are_reserved(suite, server):
    server.reply = lambda request: openai("a")
    with pytest.raises(EvalkitError, match=r"has spent \$3.00"):
        run(model(suite, server), candidates=None, max_cost=3)
    assert len(server.requests) == 3


@pytest.mark.thorough
def test_a_model_that_never_answers_is_charged_its_forecast_for_each_attempt(suite, server):
    server.reply = lambda request: HANG
    with pytest.raises(EvalkitError, match="counting 2 calls that gave no answer"):
        run(model(suite, server, timeout=0.5), candidates=None, max_cost=2)
    assert len(server.requests) <= 2


def test_the_way_to_go_on_has_a_cap_that_finishes_the_run(suite, out):
    with pytest.raises(Stopped, match=r"The rest would cost about \$7.00") as stop:
        run(paid(suite, "plain", {}, cases=10), candidates=None, out=out, max_cost=3)
    cap = float(re.search(r"resume=True, .*max_cost=([\d.]+)\)", str(stop.value))[1])
    assert 10 <= cap <= 12
    assert mine(run(suite, candidates=None, out=out, resume=True, max_cost=cap))["spent_usd"] == 10


def test_a_stop_can_cross_between_processes():
    copy = pickle.loads(pickle.dumps(Stopped("The key was refused.", "Go on with --resume.")))
    assert (type(copy), copy.reason, str(copy)) == (Stopped, "The key was refused.", f"{copy.reason}\n{copy.way}")
