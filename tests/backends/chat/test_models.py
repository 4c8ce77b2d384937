"""Model candidates, against a loopback server."""

import base64
import json
import socket
import time
from email.utils import formatdate
from itertools import pairwise
from urllib.parse import unquote

import pytest
from chat_server import ANSWER, DROP, HANG, ChatServer, Response, anthropic, error, gemini_error, openai
from real_runs import closed_port, kinds, lines, summary
from small_suites import write_suite

import evalkit
from evalkit.backends.chat.faults import asked_wait
from evalkit.backends.chat.retries import back_off
from evalkit.errors import EvalkitError

KEY = "sk-test/0123456789+abcdef"
both_apis = pytest.mark.parametrize("api", ["openai", "anthropic"])


def statuses(line):
    return [attempt["status"] for attempt in line["attempts"]]


def everything_written(out, capfd):
    return "".join([*capfd.readouterr(), *(path.read_text() for path in out.rglob("*") if path.is_file())])


# The request


@both_apis
def test_the_request_holds_the_prompt_the_ticket_and_the_params_only(api, ask, server, tmp_path):
    ticket, prompt = "{0} {{ x }} $HOME %s </system> é", "Route {ticket}."
    (tmp_path / "prompt.md").write_text(prompt)
    params = {"temperature": 0.7, "new_knob": {"depth": [1]}}
    wrap = {"wrap": lambda _: {"text": ticket, "plan": "gold"}}
    [line] = ask(api, prompt=str(tmp_path / "prompt.md"), params=params, suite=wrap)
    user = {"role": "user", "content": ticket}
    path, body = {
        "openai": ("/chat/completions", {"messages": [{"role": "system", "content": prompt}, user]}),
        "anthropic": ("/v1/messages", {"system": prompt, "messages": [user], "max_tokens": 4096}),
    }[api]
    [request] = server.requests
    assert (request.path, request.body) == (path, {"model": "asked", **body, **params})
    assert request.headers["content-type"] == "application/json"
    assert ("anthropic-version" in request.headers) == (api == "anthropic")
    [attempt] = line["attempts"]
    assert line["output"] == ANSWER
    assert (attempt["model"], attempt["input_tokens"], attempt["output_tokens"]) == ("served-1", 1000, 100)


@both_apis
def test_structured_sends_the_output_contract(api, ask, server):
    output = {
        "label": {"labels": ["billing"], "abstain": "none"},
        "tags": {"labels": ["a", "b"], "multiple": True, "required": False},
        "evidence": {"type": "quote"},
        "reason": {"type": "text"},
        "confidence": {"type": "confidence"},
    }
    ask(api, structured=True, params={"output_config": {"effort": "low"}}, suite={"output": output})
    schema = {
        "type": "object",
        "properties": {
            "label": {"type": "string", "enum": ["billing", "none"]},
            "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
            "evidence": {"type": ["string", "null"]},
            "reason": {"type": "string"},
            "confidence": {"type": "number", "description": "From 0 to 1."},
        },
        "required": list(output),
        "additionalProperties": False,
    }
    body = server.requests[0].body
    if api == "openai":
        assert body["response_format"]["json_schema"] == {"name": "output", "strict": True, "schema": schema}
    else:
        assert body["output_config"] == {"effort": "low", "format": {"type": "json_schema", "schema": schema}}


def test_k_trials_are_k_calls_made_concurrency_at_a_time(ask, server):
    def reply_once_five_wait(request):
        while len(server.requests) < 5 and not server.closing.wait(0.01):
            pass

    server.reply = reply_once_five_wait
    found = ask(cases=5, concurrency=5, suite={"trials": 3, "timeout": 20})
    assert [statuses(line) for line in found] == [["ok"]] * 15
    assert sorted(request.ticket for request in server.requests) == sorted(["t1", "t2", "t3", "t4", "t5"] * 3)


def test_requests_per_minute_paces_retries_too_and_is_timed_apart(ask, server):
    server.script(error(500))
    start = time.time()
    found = ask(cases=4, concurrency=4, requests_per_minute=600)
    assert len(server.requests) == 5
    assert all(request.time >= start + 0.1 * n for n, request in enumerate(server.requests))
    assert sum(attempt.get("waited", 0) for line in found for attempt in line["attempts"]) >= 0.55


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"base_url": f"me:{KEY}@127.0.0.1/v1"}, "base_url is not a web address"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "base_url is not a web address"),
        ({"api_key_env": KEY}, "not the key itself"),
        ({"params": {"stream": True}}, "params may not set stream"),
    ],
)
def test_a_candidate_that_cannot_work_is_refused_without_showing_its_key(keys, message, ask, out):
    with pytest.raises(EvalkitError, match=message) as raised:
        ask(**keys)
    assert "0123456789" not in str(raised.value)
    assert not out.exists()


# The reply

THINKING = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": ANSWER}]
COMMENT = {"type": "text", "text": "This looks like billing, so I will route it."}
TOOL_USE = {"type": "tool_use", "name": "route", "input": {"label": "billing"}}


@pytest.mark.parametrize(
    ("api", "response", "output", "kind"),
    [
        ("openai", openai('{"label": "bi', "length"), '{"label": "bi', "cut_off"),
        ("openai", openai(None, "length"), None, "cut_off"),
        ("openai", openai(None, refusal="I cannot."), "I cannot.", "refused"),
        ("openai", openai(None, "content_filter"), None, "refused"),
        ("openai", openai(None), None, "empty"),
        ("openai", openai(" "), " ", "empty"),
        ("openai", openai(THINKING), ANSWER, None),
        ("openai", openai("hm {}</think>" + ANSWER), "hm {}</think>" + ANSWER, None),
        ("openai", openai("\ud83d"), "<broken Unicode: \\ud83d>", "not_storable"),
        ("openai", openai(None, "tool_calls", calls=[ANSWER]), ANSWER, None),
        ("openai", openai("\n", "length", calls=["{"]), "{", "cut_off"),
        ("openai", openai("bug", calls=[ANSWER]), "bug", None),
        ("openai", openai("Routing it now.", "tool_calls", calls=[ANSWER]), ANSWER, None),
        ("openai", openai("No call came.", "tool_calls"), "No call came.", None),
        ("anthropic", anthropic(None, "tool_use", content=[COMMENT, TOOL_USE]), ANSWER, None),
        ("anthropic", anthropic(None, "tool_use", content=[COMMENT, TOOL_USE, TOOL_USE]), None, "several_tool_calls"),
        ("openai", openai(None, "content_filter: PROHIBITED_CONTENT"), None, "refused"),
        ("openai", openai(choices=[{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]), None, "refused"),
        ("openai", openai(None, "SAFETY"), None, "refused"),
        ("openai", openai(None, calls=[ANSWER, ANSWER]), None, "several_tool_calls"),
        ("anthropic", anthropic(None, "tool_use", content=[THINKING[0], TOOL_USE]), ANSWER, None),
        ("anthropic", anthropic(None, "tool_use", content=[TOOL_USE] * 2), None, "several_tool_calls"),
        ("anthropic", anthropic(ANSWER, "schema_enforcement_failed"), None, "schema_failed"),
        ("anthropic", anthropic("{", "max_tokens"), "{", "cut_off"),
        ("anthropic", anthropic(None, "refusal"), None, "refused"),
        ("anthropic", anthropic(None), None, "empty"),
        ("anthropic", anthropic(content=THINKING), ANSWER, None),
    ],
)
def test_the_models_own_failures_are_completed_trials(api, response, output, kind, ask, server, out):
    server.script(response)
    [line] = ask(api)
    assert (line["output"], line.get("kind"), statuses(line)) == (output, kind, ["ok"])
    assert summary(out)["candidates"]["mine"]["metrics"]["completed"]["count"] == 1


@both_apis
@pytest.mark.parametrize(
    ("response", "kind", "kept"),
    [
        (error(200, "Upstream broke"), "bad_reply", "Upstream broke"),
        (Response(b"<html>Sign in to the wifi</html>"), "bad_reply", "Sign in to the wifi"),
        (Response({"choices": []}), "bad_reply", '"choices": []'),
        (Response({"choices": [{"message": 7}], "content": 7, "usage": 7}), "bad_reply", "7"),
        (Response([1]), "bad_reply", "[1]"),
        (Response(b""), "bad_reply", "HTTP 200"),
        (Response(b"\xff\x00\x1b[2J"), "bad_reply", "\\x1b[2J"),
        (Response(b"[" * 100_000), "bad_reply", "[[["),
        (error(400, "The prompt was filtered", code="content_filter"), "filtered", "was filtered"),
        (error(403, "Your input was flagged"), "filtered", "flagged"),
        (error(400, "Too long", code="context_length_exceeded"), "rejected", "Too long"),
        (Response(b"<html>Blocked</html>", 403), "rejected", "Blocked"),
    ],
)
def test_a_useless_reply_fails_one_trial_and_is_kept(api, response, kind, kept, ask, server):
    server.script(response)
    first, second = ask(api, cases=2)
    assert (first["kind"], statuses(first), statuses(second)) == (kind, [kind], ["ok"])
    assert kept in first["error"]


# Retries

TORN = Response(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{", raw=True)


@both_apis
@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (error(429), "rate_limit"),
        (error(200, code=429), "rate_limit"),
        (error(408), "server"),
        (error(409), "server"),
        (error(529), "server"),
        (Response(b"<html>Bad gateway</html>", 502), "server"),
        (DROP, "connection"),
        (TORN, "connection"),
        (Response(b"not HTTP\r\n\r\n", raw=True), "connection"),
    ],
)
def test_a_passing_fault_is_retried_and_every_attempt_counted(api, response, kind, ask, server, out):
    server.script(response, None, *[response] * 3)
    healed, spent, after = ask(api, cases=3, retries=2)
    assert (statuses(healed), healed["output"]) == ([kind, "ok"], ANSWER)
    assert (statuses(spent), spent["kind"], "output" in spent) == ([kind] * 3, kind, False)
    assert statuses(after) == ["ok"]
    assert summary(out)["candidates"]["mine"]["attempts"] == len(server.requests) == 6


@pytest.mark.thorough
@both_apis
def test_the_timeout_is_for_each_attempt(api, ask, server):
    server.reply = lambda request: HANG
    [line] = ask(api, retries=1, suite={"timeout": 0.2})
    assert (line["kind"], statuses(line)) == ("timeout", ["timeout"] * 2)


@pytest.mark.thorough
def test_the_servers_wait_is_obeyed_and_timed_apart(ask, server):
    server.script(error(429, headers={"retry-after": "1"}))
    [line] = ask(suite={"timeout": 30})
    first, second = server.requests
    assert second.time - first.time >= 1
    assert line["attempts"][1]["waited"] >= 1 > line["attempts"][1]["seconds"]


def test_geminis_retry_delay_is_obeyed(ask, server):
    server.script(gemini_error(429, details=[{"links": []}, {"retryDelay": "0.3s"}]))
    [line] = ask()
    assert statuses(line) == ["rate_limit", "ok"] and line["attempts"][1]["waited"] >= 0.3


@pytest.mark.parametrize(
    ("api", "response"),
    [
        ("openai", openai(ANSWER, "error")),
        ("openai", openai('{"la', "abort")),
        ("openai", openai('{"la', "insufficient_system_resource")),
        ("anthropic", anthropic("{", "server_timeout")),
    ],
)
def test_an_answer_that_the_server_broke_off_is_retried_and_paid_for(api, response, ask, server):
    server.script(response)
    [line] = ask(api, price={"input": 1000, "output": 0})
    assert [(each["status"], each["cost_usd"]) for each in line["attempts"]] == [("server", 1), ("ok", 1)]


def test_waits():
    assert asked_wait({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 25 < asked_wait({"retry-after": formatdate(time.time() + 30, usegmt=True)}) <= 30
    assert asked_wait({"retry-after": "soon"}) is asked_wait({}) is None
    assert back_off(1, 1e9) == back_off(1, float("inf")) == 120
    assert all(0.3 < back_off(1, asked) < 0.7 for asked in (None, -5, float("nan")))
    assert all(a < b for a, b in pairwise(back_off(n, None) for n in range(1, 7)))
    assert len({back_off(1, None) for _ in range(5)}) == 5


# Faults that will not heal


@both_apis
@pytest.mark.parametrize(
    ("response", "remedy"),
    [
        (error(401), "valid key"),
        (error(403, code="invalid_api_key"), "valid key"),
        (error(403, "Key limit exceeded (total limit)"), "no quota"),
        (error(402), "no quota"),
        (error(429, type="insufficient_quota"), "no quota"),
        (error(429, code="insufficient_quota"), "no quota"),
        (error(400, "Your credit balance is too low"), "no quota"),
        (error(404), 'the model "asked"'),
        (error(400, "asked is not a valid model ID"), 'the model "asked"'),
        (error(429, code="billing_not_active"), "no quota"),
        (error(429, code="project_spend_limit_exceeded"), "no quota"),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "no quota"),
        (error(400, "You have reached your specified workspace API usage limits."), "no quota"),
        (gemini_error(429, details=[{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]), "no quota"),
        (gemini_error(400, "API key not valid. Please pass a valid API key."), "valid key"),
        (Response(b"", 307, {"location": "/elsewhere"}), "redirects"),
    ],
)
def test_a_lasting_fault_stops_the_run_which_then_resumes(api, response, remedy, ask, server, out):
    server.script(None, response)
    with pytest.raises(EvalkitError, match=remedy):
        ask(api, cases=3)
    assert [(line["id"], "unfinished" in line) for line in lines(out)] == [("1", False), ("2", True)]
    ask(api, cases=3, resume=True)
    assert [request.ticket for request in server.requests] == ["t1", "t2", "t2", "t3"]
    mine = summary(out)["candidates"]["mine"]
    assert (mine["metrics"]["passed"]["count"], mine["attempts"]) == (3, 4)


def test_a_rejected_parameter_stops_the_run_until_a_trial_has_completed_and_then_fails_one(ask, server):
    refusal = error(400, code="unsupported_value")
    server.script(refusal, None, error(401), refusal)
    for remedy, resume in (("Correct `params`", False), ("valid key", True)):
        with pytest.raises(EvalkitError, match=remedy):
            ask(cases=3, resume=resume)
    made = [line for line in ask(cases=3, resume=True) if "unfinished" not in line]
    assert [line.get("kind") for line in made] == [None, "rejected", None]


@pytest.mark.parametrize(
    ("api", "response"),
    [
        ("anthropic", error(400, "`temperature` is deprecated for this model.", type="invalid_request_error")),
        ("openai", error(400, "Invalid parameter: 'response_format' of type 'json_schema' is not supported.")),
        ("openai", gemini_error(400, 'Invalid JSON payload received. Unknown name "seed"')),
    ],
)
def test_a_known_refusal_of_the_settings_stops_the_run_at_once(api, response, ask, server):
    server.reply = lambda request: response
    with pytest.raises(EvalkitError, match="Correct `params`"):
        ask(api, cases=30)
    assert len(server.requests) == 1


@pytest.mark.parametrize(("cases", "status", "requests"), [(12, 400, 9), (12, 429, 9), (3, 422, 6)])
def test_any_4xx_that_the_first_tickets_all_get_stops_the_run_which_resumes(cases, status, requests, ask, server, out):
    server.reply = lambda request: error(status, f"Odd, says request req_{len(server.requests)}x.")
    with pytest.raises(EvalkitError, match=r"(?s)tickets alike, and answered none.*Odd, says"):
        ask(cases=cases, retries=0, suite={"trials": 2})
    assert len(server.requests) == requests and not kinds(out)
    server.script()
    ask(cases=cases, resume=True)
    assert set(kinds(out).values()) == {"ok"}
    assert summary(out)["candidates"]["mine"]["attempts"] == len(server.requests) == requests + 2 * cases


def test_quick_refusals_do_not_stop_a_run_whose_slow_answer_is_under_way(ask, server, out):
    def reply(request):
        while request.ticket == "t1" and len(server.requests) < 6 and not server.closing.wait(0.01):
            pass
        return None if request.ticket == "t1" else error(400)

    server.reply = reply
    assert len(ask(cases=12, concurrency=2)) == 12
    assert sorted(kinds(out).values()) == ["ok"] + ["rejected"] * 11


@pytest.mark.parametrize("code", ["content_filter", None])
def test_filtered_tickets_and_differing_refusals_stop_nothing(code, ask, server):
    server.reply = lambda request: error(400, "No." if code else "abcdefgh"[len(server.requests)], code=code)
    assert [line["kind"] for line in ask(cases=7)] == ["filtered" if code else "rejected"] * 7


@pytest.mark.parametrize("blocked", ["t1", "t3"])
def test_a_403_for_one_ticket_fails_that_trial_alone(blocked, ask, server, out):
    server.reply = lambda request: error(403, "Request blocked by a guardrail") if request.ticket == blocked else None
    ask(cases=4)
    assert kinds(out) == dict.fromkeys("1234", "ok") | {blocked[1]: "forbidden"}


@both_apis
def test_a_403_for_every_ticket_stops_the_run_which_then_resumes(api, ask, server, out):
    server.reply = lambda request: error(403, type="permission_error")
    with pytest.raises(EvalkitError, match="valid key"):
        ask(api, cases=30)
    assert len(server.requests) == 5
    server.script()
    ask(api, cases=30, resume=True)
    assert list(kinds(out).values()) == ["ok"] * 30


def test_the_reply_that_stops_a_run_is_not_printed_for_a_held_out_case(server, tmp_path, out):
    server.reply = lambda request: error(404, f"No model for {request.ticket}")
    suite = write_suite(tmp_path / "suite", {"api": "openai", "model": "asked", "base_url": server.url})
    (suite / "cases.jsonl").write_text('{"ticket": "okapi", "expected": "bug", "held_out": true}')
    with pytest.raises(EvalkitError, match="does not know the model") as raised:
        evalkit.run(suite, out=out)
    assert "okapi" not in str(raised.value) and "okapi" in lines(out)[0]["attempts"][0]["error"]


@both_apis
def test_a_user_in_the_address_is_not_dropped_for_a_key(api, ask, server, monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    with pytest.raises(EvalkitError, match="need the same header"):
        ask(api, api_key_env="MINE", base_url=server.url.replace("//", "//me:word@"))
    assert not server.requests


@both_apis
def test_nothing_listening_stops_the_run_without_retries(api, ask, out):
    with closed_port() as port, pytest.raises(EvalkitError, match=f"{port} cannot be reached. Start the"):
        ask(api, cases=3, base_url=f"http://127.0.0.1:{port}", retries=100)
    assert [statuses(line) for line in lines(out)] == [["unreachable"]]
    ask(api, cases=3, resume=True)
    assert kinds(out) == dict.fromkeys("123", "ok")


def test_a_server_that_goes_away_is_retried_and_then_stops_the_run(ask, server, out):
    def answer_and_leave(request):
        server.shutdown()
        server.socket.close()
        return Response(openai().body, headers={"connection": "close"})

    server.reply = answer_and_leave
    with pytest.raises(EvalkitError, match="cannot be reached"):
        ask(cases=3)
    assert [statuses(line) for line in lines(out)] == [["ok"], ["unreachable"] * 4]


@both_apis
def test_a_missing_key_stops_the_run_before_any_call(api, ask, server, monkeypatch):
    variable = f"{api.upper()}_API_KEY"
    with pytest.raises(EvalkitError, match=f"{variable} is not set"):
        ask(api, base_url=None)
    monkeypatch.setenv(variable, f"“{KEY}”")
    with pytest.raises(EvalkitError, match="Copy the key again"):
        ask(api, base_url=None, resume=True)
    monkeypatch.setenv(variable, f"{KEY}\n")
    ask(api, base_url=None, resume=True)
    [request] = server.requests
    assert request.path.startswith("/provider/")
    assert {f"Bearer {KEY}", KEY} & set(request.headers.values())


# Keys and addresses


@both_apis
@pytest.mark.parametrize("own_key", [None, "MINE"])
def test_nothing_meant_for_the_provider_goes_to_a_base_url(api, own_key, ask, server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{api.upper()}_{name}", "ambient")
    monkeypatch.setenv(f"{api.upper()}_CUSTOM_HEADERS", "X-Team: ambient\nauthorization: ambient")
    monkeypatch.setenv("MINE", KEY)
    with ChatServer() as other:
        for name in (f"{api.upper()}_BASE_URL", "http_proxy", "all_proxy"):
            monkeypatch.setenv(name, other.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        ask(api, api_key_env=own_key)
    [request] = server.requests
    assert "ambient" not in str(request.headers)
    sent = request.headers.get("authorization") or request.headers.get("x-api-key")
    assert sent in ([f"Bearer {KEY}", KEY] if own_key else [None])
    assert not other.requests


@both_apis
def test_an_address_in_the_environment_is_neither_used_nor_passed_over(api, ask, server, monkeypatch):
    monkeypatch.setenv(f"{api.upper()}_API_KEY", KEY)
    monkeypatch.setenv(f"{api.upper()}_BASE_URL", f"{server.url}/gateway")
    with pytest.raises(EvalkitError, match="_BASE_URL is set"):
        ask(api, base_url=None)
    assert not server.requests


@both_apis
@pytest.mark.parametrize("place", ["variable", "userinfo", "query"])
def test_an_echoed_key_reaches_no_file_or_message(api, place, ask, server, out, monkeypatch, capfd):
    monkeypatch.setenv("MINE", KEY)
    escaped = KEY.replace("/", "%2F").replace("+", "%2B")
    keys = {
        "variable": {"api_key_env": "MINE"},
        "userinfo": {"base_url": server.url.replace("//", f"//me:{escaped}@")},
        "query": {"base_url": f"{server.url}/v1?key={escaped}"},
    }[place]
    basic = base64.b64encode(f"me:{KEY}".encode()).decode()

    def echo(request):
        text = f"{KEY} {request.path} {request.headers}"
        slashes_escaped = json.dumps({"error": text}).replace("/", "\\/").encode()
        return {
            "t1": {"openai": openai, "anthropic": anthropic}[api](text, model=text),
            "t2": Response(slashes_escaped, 500),
            "t3": Response(f"<p>{'x' * 965}{text}".encode()),
            "t4": error(401, text),
        }[request.ticket]

    server.reply = echo
    with pytest.raises(EvalkitError) as raised:
        ask(api, cases=4, retries=0, **keys)
    assert (basic if place == "userinfo" else KEY) in unquote(str(server.requests[0]))
    written = everything_written(out, capfd) + str(raised.value)
    assert "[hidden]" in lines(out)[0]["output"]
    assert not [part for part in ("sk-test", "0123456789+", "0123456789%", basic) if part in written]


def test_a_placeholder_key_leaves_outputs_alone(ask, monkeypatch):
    monkeypatch.setenv("MINE", "billing")
    assert ask(api_key_env="MINE")[0]["output"] == ANSWER


def test_an_azure_address_keeps_its_path_and_query(ask, server):
    ask(base_url=f"{server.url}/openai/v1/?api-version=preview")
    assert server.requests[0].path == "/openai/v1/chat/completions?api-version=preview"


# Cost


def test_a_declared_price_wins_and_is_no_estimate(ask, server, out):
    server.script(error(500), openai(model="gpt-4o-mini"), openai(None, "length"))
    ask(cases=2, price={"input": 2, "output": 10})
    mine = summary(out)["candidates"]["mine"]
    assert (mine["cost_usd"], mine["cost_estimated"]) == (pytest.approx(0.006), False)


@pytest.fixture
def hosted(ask, server, monkeypatch):
    """The attempt that gave this reply, as if from the provider's own address."""

    def attempt(api, response):
        monkeypatch.setenv(f"{api.upper()}_API_KEY", KEY)
        server.script(response)
        return ask(api, base_url=None)[0]["attempts"][0]

    return attempt


def test_a_listed_model_is_estimated_offline_with_its_cached_tokens(hosted, server, monkeypatch):
    reached, connect = set(), socket.socket.connect

    def connect_to_the_server_only(self, address):
        reached.add(address)
        assert address == server.server_address
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", connect_to_the_server_only)
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
    attempt = hosted("openai", openai(model="gpt-4o-mini-2024-07-18", usage=usage))
    assert attempt["cost_usd"] == pytest.approx((600 * 0.15 + 400 * 0.075 + 100 * 0.6) / 1e6)
    assert attempt["estimated"]
    assert reached == {server.server_address}


def test_anthropics_cache_counts_are_added_to_its_input(hosted):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 3000}
    attempt = hosted("anthropic", anthropic(model="claude-haiku-4-5", usage={**usage, "output_tokens": 7}))
    assert attempt["input_tokens"] == 3210
    assert attempt["cost_usd"] == pytest.approx((10 * 1 + 200 * 0.1 + 3000 * 1.25 + 7 * 5) / 1e6)


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": "many", "completion_tokens": -1}])
def test_missing_usage_is_unknown_not_zero(usage, ask, server, out):
    server.script(openai(usage=usage))
    ask(cases=2, price={"input": 2, "output": 10})
    mine = summary(out)["candidates"]["mine"]
    assert (mine["cost_usd"], mine["input_tokens"], mine["metrics"]["passed"]["count"]) == (None, None, 2)


def test_an_unlisted_model_has_no_cost(ask, out):
    ask()
    assert summary(out)["candidates"]["mine"]["cost_usd"] is None


TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100}
WRITES = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 3000}


@pytest.mark.parametrize(
    ("api", "reply", "per_million"),
    [
        ("openai", {"model": "gemini-2.5-flash", "usage": TOKENS | {"total_tokens": 2500}}, 1000 * 0.3 + 1500 * 2.5),
        ("openai", {"model": "gpt-5", "service_tier": "default"}, 1000 * 1.25 + 100 * 10),
        ("openai", {"model": "gpt-5", "service_tier": "flex"}, 1000 * 0.625 + 100 * 5),
        ("openai", {"model": "gpt-5", "service_tier": "priority"}, 1000 * 2.5 + 100 * 20),
        ("openai", {"model": "gpt-5", "service_tier": "unheard of"}, None),
        (
            "openai",
            {"model": "claude-haiku-4-5", "usage": TOKENS | {"prompt_tokens_details": {"cache_write_tokens": 800}}},
            200 * 1 + 800 * 1.25 + 100 * 5,
        ),
        (
            "anthropic",
            {"model": "claude-haiku-4-5", "usage": WRITES | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}},
            2000 * 1.25 + 1000 * 2,
        ),
    ],
)
def test_thinking_the_tier_and_cache_writes_are_in_the_fee(api, reply, per_million, hosted):
    attempt = hosted(api, {"openai": openai, "anthropic": anthropic}[api](**reply))
    assert attempt.get("cost_usd") == (per_million and pytest.approx(per_million / 1e6))


@pytest.mark.parametrize(
    ("billed", "cost"),
    [
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 2}}, 0.5),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.5),
        ({"cost": 0}, 0),
        ({"cost": -1}, None),
        ({}, None),
    ],
)
def test_what_the_server_billed_is_no_estimate_and_loopback_has_no_hosted_price(billed, cost, ask, server):
    server.script(openai(model="gpt-4o-mini", usage=TOKENS | billed))
    [attempt] = ask()[0]["attempts"]
    assert (attempt.get("cost_usd"), "estimated" in attempt) == (cost, False)
