"""Makes a chat model's trials: paces the calls, retries them, and stops on a fault that will not heal."""

import asyncio
import random
import threading
from contextlib import closing
from time import perf_counter

from evalkit.candidates.chat import output_schema
from evalkit.candidates.endpoint import Endpoint, Reply
from evalkit.candidates.faults import REMEDIES, RETRIED
from evalkit.candidates.secrets import key_variable, scrub
from evalkit.candidates.work import Caller, Job, Work
from evalkit.candidates.workers import Loop
from evalkit.errors import EvalkitError, quoted
from evalkit.store.trial import Attempt, Trial
from evalkit.suite.case import ticket_text
from evalkit.suite.config import Candidate, Config

LONGEST_WAIT = 120


def model_caller(config: Candidate, prompt: str | None, suite_config: Config) -> Caller:
    schema = output_schema(suite_config) if config.structured else None
    return lambda work: _Calls(work, Endpoint(work.title, config, prompt, schema)).run()


def back_off(attempts: int, asked: float | None) -> float:
    """Seconds to wait after so many attempts. The jitter keeps trials that failed together apart."""
    if asked is not None and asked >= 0:
        return min(asked * random.uniform(1, 1.1), LONGEST_WAIT)
    return min(0.5 * 2.0 ** (attempts - 1), 30) * random.uniform(0.75, 1.25)


class _Calls:
    def __init__(self, work: Work, endpoint: Endpoint) -> None:
        self.work, self.endpoint, self.config = work, endpoint, endpoint.config
        self.next_slot = 0.0
        self.starting = asyncio.Lock()
        self.reached = False
        self.ended = threading.Event()

    def run(self) -> None:
        with closing(Loop()) as home:
            serving = asyncio.run_coroutine_threadsafe(self.serve_all(), home.loop)
            try:
                while not self.ended.is_set():
                    self.work.wait()
                if self.work.failure:
                    raise self.work.failure
            finally:
                self.work.stopped = True
                serving.cancel()
                self.ended.wait(1)  # for the unfinished trials to be saved

    async def serve_all(self) -> None:
        try:
            async with self.endpoint.client, asyncio.TaskGroup() as group:
                for _ in range(self.work.concurrency):
                    group.create_task(self.serve())
        finally:
            self.ended.set()
            self.work.wake()

    async def serve(self) -> None:
        try:
            while job := self.work.take():
                await self.make_trial(job)
        except Exception as failure:
            self.work.abort(failure)

    async def make_trial(self, job: Job) -> None:
        trial = Trial(self.work.candidate, job.id, job.trial, unfinished=True)
        wait = 0.0
        try:
            while True:
                reply = await self.attempt(trial, ticket_text(job.input), wait)
                status = reply.attempt.status
                self.reached = self.reached or status != "unreachable"
                if status not in RETRIED or not self.reached or len(trial.attempts) > self.config.retries:
                    break
                wait = back_off(len(trial.attempts), reply.wait)
            if status == "params" and self.work.answered:  # stopping would block the run at this ticket for good
                status = reply.attempt.status = "rejected"
            if status in REMEDIES:
                raise self.remedy(reply.attempt, job)
            if status == "ok":
                self.work.answered = True
                trial.output, trial.kind = reply.output, reply.kind
            else:
                trial.error, trial.kind = reply.attempt.error, status
            trial.unfinished = False
        finally:
            if trial.attempts:
                self.work.save(trial)

    async def attempt(self, trial: Trial, ticket: str, wait: float) -> Reply:
        waited = await self.turn(wait)
        attempt = Attempt("interrupted", error="The run stopped before the answer came")
        try:
            reply = await self.endpoint.call(ticket, self.work.timeout)
            attempt = reply.attempt
            return reply
        finally:
            attempt.waited = round(waited, 6)
            trial.attempts += (attempt,)

    async def turn(self, wait: float) -> float:
        """Waits that long, then for a slot under requests_per_minute. Returns the seconds it took."""
        start = perf_counter()
        if wait:
            await asyncio.sleep(wait)
        if rate := self.config.requests_per_minute:
            slot = max(self.next_slot, perf_counter())
            self.next_slot = slot + 60 / rate
            await asyncio.sleep(slot - perf_counter())
        waited = perf_counter() - start if wait or rate else 0.0
        # One call starts per turn of the loop. Else a burst is all prepared before any is sent, and stays
        # a burst, in which each call's time includes the others' preparation.
        async with self.starting:
            await asyncio.sleep(0)
        return waited

    def remedy(self, attempt: Attempt, job: Job) -> EvalkitError:
        variable = key_variable(self.config) or "an environment variable, and name that in `api_key_env`"
        remedy = REMEDIES[attempt.status].format(variable=variable, model=quoted(self.config.model))
        said = attempt.error
        if job.id in self.work.held_out and attempt.status != "unreachable":
            said = "The reply may quote a held-out ticket, so it is only in the run's folder."
        return EvalkitError(scrub(f"{self.work.title}: {self.endpoint.address} {remedy}\n{said}"))
