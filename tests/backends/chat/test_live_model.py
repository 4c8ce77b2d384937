"""The shipped suite against a real model behind a real OpenAI-compatible server."""

import os
import shutil
import socket
import subprocess
import warnings
from pathlib import Path

import pytest
from checkout import CASES
from real_runs import background, free_port, lines, run_command, summary, wait_until

pytestmark = pytest.mark.slow
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TICKETS = CASES / "tickets"


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    if not (command := os.environ.get("EVALKIT_TRANSFORMERS")):
        pytest.skip("EVALKIT_TRANSFORMERS does not name the `transformers` command that serves the live model")
    fetch = [Path(command).with_name("hf"), "download", MODEL, "--include=*.json", "--include=*.safetensors"]
    download = subprocess.run(fetch, capture_output=True, text=True, timeout=900)
    assert download.returncode in (0, 1), download.stderr  # 2 is a wrong command line
    if download.returncode:
        reason = f"NO LIVE MODEL WAS TESTED: {MODEL} cannot be downloaded. {download.stderr[-300:]}"
        warnings.warn(reason, stacklevel=1)
        pytest.skip(reason)
    number, log = free_port(), tmp_path_factory.mktemp("live") / "server.log"
    serve = [command, "serve", MODEL, "--host", "127.0.0.1", "--port", number, "--dtype", "float32"]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with log.open("w") as file, background(*serve, env=environment, stdout=file, stderr=file) as server:
        wait_until(lambda: server.poll() is not None or listening(number), 600)
        assert server.poll() is None, log.read_text()
        yield number


def shipped_suite(folder, port, model=MODEL):
    path = shutil.copytree(TICKETS, folder) / "suite.toml"
    shipped = path.read_text()
    assert "127.0.0.1:8000/" in shipped
    # This model rambles to its limit, and a right answer fits in a third of it.
    shipped = shipped.replace("max_tokens = 80", "max_tokens = 24")
    path.write_text(shipped.replace("127.0.0.1:8000/", f"127.0.0.1:{port}/").replace(MODEL, model))
    return folder


def test_every_trial_completes_with_real_token_counts(port, tmp_path):
    out = tmp_path / "out"
    flags = ["--limit", "3", "-k", "2"]  # each call takes seconds
    run_command(shipped_suite(tmp_path / "tickets", port), out, "-c", "local-model", *flags, patience=900)
    found, result = lines(out), summary(out)["candidates"]["local-model"]
    assert result["metrics"]["completed"]["count"] == result["metrics"]["completed"]["of"] == len(found) == 6
    assert result["model"].startswith(MODEL)
    answers = {(line["id"], line["trial"]): line["attempts"][-1] for line in found}
    assert all(0 < answer["output_tokens"] <= 24 for answer in answers.values())
    # The same ticket always has the same length, and different ones do not.
    lengths = {(id, answer["input_tokens"]) for (id, _), answer in answers.items()}
    assert len(lengths) == 3 and len({length for _, length in lengths}) > 1
    assert result["input_tokens"] == 2 * sum(length for _, length in lengths)
    assert result["cost_usd"] is None


def test_a_few_shot_template_gets_answers_of_the_right_shape(port, tmp_path):
    out = tmp_path / "out"
    run_command(shipped_suite(tmp_path / "tickets", port), out, "-c", "local-few-shot", "--limit", "2", patience=900)
    assert summary(out)["candidates"]["local-few-shot"]["metrics"]["shape"]["count"] == 2


def test_a_model_that_the_server_lacks_stops_the_run(port, tmp_path):
    suite = shipped_suite(tmp_path / "tickets", port, "other")
    result = run_command(suite, tmp_path / "out", "-c", "local-model", code=2)
    assert 'does not know the model "other"' in result.stderr
