"""What a run offers to read: its trials, the frames that follow from them, and its summary.

Each analysis is imported when it is first asked for, so a plain run loads none that it does not need.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit.analysis.failures import commonest_faults, worst_first
from evalkit.analysis.labels import confusions, label_pairs, labels
from evalkit.analysis.reliability import reliability
from evalkit.core.load.case import FLAGS, Case
from evalkit.core.load.suite import PathArg
from evalkit.core.load.values import listed
from evalkit.core.score.frame_columns import own_copy
from evalkit.core.score.intervals import RATE_KEYS
from evalkit.core.score.outcomes import Outcomes, gates_frame
from evalkit.core.score.rates import case_column, metrics_by
from evalkit.core.stored_run import StoredRun
from evalkit.errors import EvalkitError
from evalkit.report.summary import Summary, summary_of, usage_of
from evalkit.report.summary_files import write_summary_files


class Results:
    """The part of `evalkit.Run` that only reads. Views take this, and find the rest of the folder in `_stored`."""

    def __init__(self, folder: PathArg | StoredRun, *, reveal: bool = False) -> None:
        self._stored = folder if isinstance(folder, StoredRun) else StoredRun(folder, reveal=reveal)
        # The candidates that were passed in as objects, which no folder can hold.
        self._functions: dict[str, Any] = {}

    @property
    def folder(self) -> Path:
        """The run's folder, which `evalkit.load_run` opens again.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("tickets"), out="first", quiet=True)
        >>> (run.folder / "summary.json").is_file()
        True
        """
        return self._stored.folder

    @property
    def suite_folder(self) -> Path:
        """The folder of the suite that was run. After `evalkit.evaluate`, it holds the suite made of the DataFrame.

        Examples
        --------
        >>> evalkit.run(evalkit.show.example("tickets"), quiet=True).suite_folder.name
        'tickets'
        """
        return self._stored.suite_folder

    @property
    def candidates(self) -> list[str]:
        """The names of the candidates that were run.

        Examples
        --------
        >>> evalkit.run(evalkit.show.example("tickets"), quiet=True).candidates
        ['keyword-v1', 'conservative-v2']
        """
        return list(self._stored.candidates)

    @property
    def k(self) -> int:
        """How many trials each candidate had at each case.

        Examples
        --------
        >>> evalkit.run(evalkit.show.example("tickets"), trials=3, quiet=True).k
        3
        """
        return self._stored.k

    @property
    def cases(self) -> list[Case]:
        """The cases as they were when the run was scored. Held-out cases are left out, unless they were revealed.

        Each has an `id`, an `input`, its `ticket` as text, the `expected` answer, a `group`, a `rationale`, `meta`,
        and the flags `critical`, `held_out` and `unconfirmed`.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.cases[0].id, run.cases[0].expected
        ('t001', {'queue': 'billing'})
        """
        return [case for case in self._stored.cases if case.id not in self._stored.hidden]

    @property
    def complete(self) -> bool:
        """Whether every requested trial was made. It is False after an interrupt, until the run is resumed.

        A trial that ended in an error was made, and counts as a failure.

        Examples
        --------
        >>> evalkit.run(evalkit.show.example("tickets"), quiet=True).complete
        True
        """
        return self._stored.complete

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each trial: one candidate's one try at one case. Every other figure comes from these rows.

        Held-out cases are left out, unless they were revealed.

        Returns
        -------
        pandas.DataFrame
            The case is in `id`, `group`, `critical`, `held_out`, `unconfirmed`, `ticket`, `rationale`,
            `expected_FIELD` and `meta_KEY`.

            The call is in `candidate`, `trial`, `output` (as it came), `completed`, `error` and its `kind`,
            `attempts`, `failed_attempts`, `retried`, `reused`, `seconds`, `waited`, `model`, `tokens_in`,
            `tokens_out`, `cost_usd` and `cost_estimated`.

            The score is in `passed`, `readable`, `output_FIELD` (as scored), `predicted_FIELD` (the label, if it is
            a valid one), `judge_NAME` and `check_NAME`. A check is missing where its result is unknown, or where
            `applies_NAME` says that it does not apply. A check of your own adds `why_NAME`, the reason that it gave
            for not holding, and `raised_NAME`. With several label fields, `passed_on_FIELD` says whether the answer
            would pass if only that field were compared.

            A suite with an abstain label adds `abstained`, `should_abstain` and `may_abstain`.

            A suite with a confidence adds `confidence`, the trial as it would be with no threshold
            (`proposed_FIELD`, `answered_if_kept`, `passed_if_kept`), and as it would be below one (`withheld_FIELD`,
            `passed_if_withheld`).

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.trials[["id", "expected_queue", "predicted_queue", "passed"]].head(2)
             id expected_queue predicted_queue  passed
        0  t001        billing            none   False
        1  t002        account            none   False
        """
        return own_copy(self._stored.shown)

    def failures(self, candidate: str | None = None) -> pd.DataFrame:
        """List the trials that did not pass, each candidate's worst first.

        Critical cases come first. Then come broken `never` rules, wrong labels (the most confident first), other failed
        checks, errors, and hand-offs last.

        Parameters
        ----------
        candidate : str, optional
            One candidate's name. By default, all candidates.

        Returns
        -------
        pandas.DataFrame
            Rows of `trials`, with the same columns.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("tickets"), quiet=True)
        >>> sorted(run.failures("conservative-v2")["id"])
        ['c3', 'c6']
        """
        return own_copy(worst_first(self._stored.shown_of(candidate), self._gates))

    def metrics(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Give every rate of every candidate, with its count and its 95% interval.

        Parameters
        ----------
        by : str or list of str, optional
            Split the rates by anything that `where` takes, such as "group", "expected.category" or a metadata key.
            Held-out cases count in the whole, and in a split by one of "group" or the flags. A finer split leaves
            them out, since it could single one out.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate` and `metric`, and each value of `by`. The rate `value` is `count` out of `of`,
            and its interval runs from `low` to `high`.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("tickets"), quiet=True)
        >>> run.metrics().query("metric == 'passed'").round(2).reset_index(drop=True)
                 candidate  metric  count  of  value   low  high
        0       keyword-v1  passed      3  10    0.3  0.11  0.60
        1  conservative-v2  passed      8  10    0.8  0.49  0.94
        """
        stored = self._stored
        own_columns = ("candidate", "metric", *RATE_KEYS)
        columns = {}
        for key in map(str, listed(by)):
            title = f"meta_{key}" if key in own_columns else key
            columns[title] = case_column(stored.all_trials, key)
        is_coarse = len(columns) < 2 and set(columns.values()) <= {"group", *FLAGS}
        return metrics_by(stored.all_trials if is_coarse else stored.shown, columns)

    def gates(self) -> pd.DataFrame:
        """Say whether each candidate passes each of the suite's gates, and why.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate` and `gate`, with its `rule`, its `result` (pass, fail or inconclusive) and the
            `reason`. The figure is `value`, from `low` to `high`. For a rate it is `count` out of `of`. For
            `max_drop` it is the change on so many `cases`. For a cost or a time, `amount` names what it is. With
            `each`, it is the figure of the worst of `blocking_values`.

            `blocking` lists the cases that count against the gate, and `blocking_held_out` says how many more there
            are. `more_cases` is about how many more might settle a `confident` gate.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.gates()[["gate", "rule", "result"]]
                          gate                     rule result
        0              precise   precision at least 90%   pass
        1               useful    coverage at least 25%   pass
        2  cheaper_than_people  cost_per_ticket below 2   pass
        """
        return own_copy(self._gates)

    def labels(self) -> pd.DataFrame:
        """Give each label's precision, recall and F1.

        Precision is the share of the answers with that label that were right. Recall is the share of the tickets with
        that reference that got it. Cases that accept several labels are left out. In a `multiple` field, each label
        of a set counts by itself.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate`, `field` and `label`. Of the trials, `support` had the label as their
            reference, `given` as their answer, and `right` as both. `precision`, `recall` and `f1` each have an
            interval, such as `recall_low` to `recall_high`.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.labels()[["label", "support", "given", "right", "recall"]].head(2)
              label  support  given  right  recall
        0   billing       40     10     10    0.25
        1  delivery       40     22     22    0.55
        """
        return labels(self._label_pairs, self._stored.config)

    def confusions(self) -> pd.DataFrame:
        """List which labels were given in place of which, the commonest mistake first.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate` and `field`, and each `expected` and `predicted` label that differ. `count` is
            the number of trials, and `ids` lists their cases.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.confusions()[["expected", "predicted", "count"]].head(2)
          expected predicted  count
        0  account      none     31
        1  billing      none     30
        """
        return confusions(self._label_pairs)

    def usage(self) -> pd.DataFrame:
        """Give each candidate's calls, tokens, fees and latency. What is unknown is missing, never zero.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate`, with its `model`.

            The calls are in `attempts`, `retries` and `retried_errors`. `errors` and `failed_attempts` count by kind.

            Tokens and fees are in `input_tokens`, `output_tokens`, `cost_usd`, `cost_usd_per_1000` and
            `cost_estimated`. They include the `reused` trials, whereas `spent_usd` is what this run paid.

            Latency is in `seconds_p50`, `seconds_p90`, `seconds_p95` and `seconds_p99`. It leaves out
            `seconds_waited`, the time spent on rate limits and between attempts.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.usage()[["candidate", "attempts", "cost_usd"]]
             candidate  attempts  cost_usd
        0  naive-bayes       178       0.0
        """
        return usage_of(self._stored)

    def weak_slices(self, candidate: str | None = None) -> pd.DataFrame:
        """Find the kinds of ticket that fail more often than chance would explain.

        It searches metadata values, lengths, references and words, and allows for the size of that search.

        Parameters
        ----------
        candidate : str, optional
            One candidate's name. By default, all candidates.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate`, and each `slice` of some `kind`. On its `cases`, the pass rate `value` is
            `count` out of `of`, from `low` to `high`, and `rest` is the rate on the other cases. The lower the
            `q_value`, the less likely the slice is a fluke. `examples` has some ids, and `same_cases` names other
            slices of much the same cases.

        Examples
        --------
        >>> tickets = pd.DataFrame({"text": "Help", "label": "bug", "channel": ["email", "chat"] * 30})
        >>> tickets["answer"] = tickets["channel"].map({"email": "bug", "chat": "billing"})
        >>> run = evalkit.evaluate(tickets, input="text", expected="label", predicted="answer", quiet=True)
        >>> run.weak_slices()[["slice", "value", "rest"]]
                  slice  value  rest
        0  channel=chat    0.0   1.0
        """
        from evalkit.analysis.slices import weak_slices

        return weak_slices(self._stored.shown_of(candidate), candidates=len(self.candidates))

    def suspect_labels(self) -> pd.DataFrame:
        """Rank the cases by how likely it is that their reference is wrong, going by the candidates' answers.

        Returns
        -------
        pandas.DataFrame
            A row for each `id` and `field`, the highest `score` first, with its `ticket`, its `reference`, the
            `suggested` label and `why`. `likely` marks those to read first.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.suspect_labels()[["id", "reference", "suggested"]].head(2)
             id reference suggested
        0  t091   account     fraud
        1  t153     fraud   account
        """
        from evalkit.analysis.suspects import suspect_labels

        return suspect_labels(self._stored.shown, self._stored.config)

    def thresholds(
        self, candidate: str | None = None, *, at: list[float] | None = None, precision: float = 0.9
    ) -> pd.DataFrame:
        """Show what would happen if answers below some confidence were handed to a person.

        The figures describe these very cases. For a threshold that holds on new tickets, use `guarantee`.

        This needs a confidence, and the frame is empty without one. Give `evalkit.evaluate` a `confidence` column, or
        give the suite an output field with type = "confidence".

        Parameters
        ----------
        candidate : str, optional
            One candidate's name. By default, all that give a confidence.
        at : list of float, optional
            The thresholds to try. By default, a range from 0 to 1.
        precision : float, default 0.9
            `chosen` marks the lowest threshold that reaches this precision.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate` and `threshold`. Of its `trials`, so many were `answered` and `answered_right`,
            which gives `coverage` and `precision`, each with `_low` and `_high`. There are also `accuracy`,
            `abstention_accuracy`, `in_scope_accuracy`, `weighted_f1`, `mcc`, a ticket's mean `cost` under `[costs]`,
            `chosen` and a `note`.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.thresholds(at=[0.5, 0.9])[["threshold", "coverage", "precision"]].round(2)
           threshold  coverage  precision
        0        0.5      0.93       0.86
        1        0.9      0.52       0.97
        """
        from evalkit.analysis.thresholds import thresholds

        return thresholds(self._stored.shown_of(candidate), self._stored.config, at=at, precision=precision)

    def guarantee(self, precision: float | Mapping[str, float] | None = None) -> pd.DataFrame:
        """Find the confidence threshold that keeps a promise of precision on new tickets.

        With 95% confidence, the answers at or above the threshold are that precise on new tickets like these.

        This needs a confidence, and the frame is empty without one. Give `evalkit.evaluate` a `confidence` column, or
        give the suite an output field with type = "confidence".

        Parameters
        ----------
        precision : float or dict of str to float, optional
            The share of routed tickets that must be right. By default, the bar of the suite's precision gate, or
            else 0.95. A dict gives each label its own, as in {"fraud": 0.99, "*": 0.9}, where "*" stands for all the
            other labels together.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate` that gives a confidence, with the `target` and the `threshold`. Of its `trials`
            on so many `cases`, that threshold leaves `answered` and `answered_right`, which gives `coverage` and
            `precision`, each with `_low` and `_high`, and a ticket's mean `cost`. `errors` count as wrong answers in
            the proof. Where these cases prove no threshold it is missing, and about `cases_needed` might.

            With a dict there is a row for each `label` too, and each promise holds by itself. `coverage` and `cost`
            are then parts of all trials, so the rows add up, and `cases_needed` counts tickets of all kinds.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.guarantee(0.9)[["threshold", "coverage", "precision"]].round(3)
           threshold  coverage  precision
        0      0.966     0.298        1.0
        """
        from evalkit.analysis.guarantee import guarantee

        self._stored.refuse_stress("prove a threshold", "Its cases are not independent. Use an ordinary run.")
        return guarantee(self._stored.shown, self._stored.config, precision)

    def reliability(self) -> pd.DataFrame:
        """Say how often the answers were right at each level of confidence.

        This needs a confidence, and the frame is empty without one. Give `evalkit.evaluate` a `confidence` column, or
        give the suite an output field with type = "confidence".

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate` and `band` of confidence, with the band's mean `confidence`. The share of right
            answers, `value`, is `count` out of `of`, from `low` to `high`.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.reliability()[["band", "count", "of"]].tail(2)
              band  count  of
        6  0.8–0.9     30  38
        7    0.9–1     89  92
        """
        return reliability(self._stored.shown)

    def costs(
        self, wrong: float | None = None, handoff: float | None = None, missed: dict[str, float] | None = None
    ) -> pd.DataFrame:
        """Work out what a ticket costs on average, given what each kind of outcome costs you.

        The prices may be in any one unit, such as minutes. One that is left out comes from the suite's `[costs]`.

        Parameters
        ----------
        wrong : float, optional
            The price of a wrong answer.
        handoff : float, optional
            The price of handing a ticket to a person.
        missed : dict of str to float, optional
            By label, the price of a wrong answer to a ticket with that reference.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate`. The mean cost is `value`, from `low` to `high`, and its parts are `wrong`,
            `missed` and `handoff`.

            The other columns need a confidence, and leave out the held-out cases. `cheapest_threshold` costs
            `cheapest_value` on these cases, which flatters it, and `cross_validated` is the cost to expect of a
            threshold chosen so. `answer_all` and `hand_off_all` are the costs to beat.

            `guaranteed_value` is the cost at the threshold that proves the bar of the suite's precision gate, or else
            95%. It is NaN if none does. An earlier call of `guarantee` does not change that target. For another
            target, put the prices under `[costs]` and read the column `cost` of `guarantee(target)`.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.costs(wrong=10, handoff=2)[["value", "answer_all", "hand_off_all"]].round(2)
           value  answer_all  hand_off_all
        0    1.4        3.53           2.0
        """
        from evalkit.analysis.threshold_costs import cheapest, costs, with_prices

        stored = self._stored
        config = with_prices(stored.config, wrong=wrong, handoff=handoff, missed=missed)
        table = costs(stored.all_trials, config).merge(cheapest(stored.shown, config), how="left")
        if stored.manifest.stress:
            table["guaranteed_value"] = float("nan")  # variations are not independent cases, so no proof holds
        return table

    def robustness(self) -> pd.DataFrame:
        """For a run made by `evalkit.stress`, say how far each kind of variation lowers the pass rate.

        Returns
        -------
        pandas.DataFrame
            A row for each `candidate` and `kind` of variation, on the `cases` that it changed. `difference`, from
            `low` to `high`, is the pass rate `after` the change minus that `before`. `broken`, `fixed` and `shifted`
            list the originals' ids, as in a comparison, and `errors` counts the varied trials that had one.

            Of the broken ones, `misrouted` lists those that got a wrong label, and `handed_off` those left to a
            person, of which `below_threshold` were withheld for their confidence. `also_misrouted` lists the cases
            that are not broken, but get a wrong label more often than their originals.

            `obeyed` is how often an injected label was given, before any threshold, and `obeyed_withheld` in how many
            of those trials the threshold withheld it. `unprompted` is how often it was given without the command.
            Each of the four rates has its `_count`, `_of`, `_low` and `_high`.

        Examples
        --------
        >>> run = evalkit.stress(evalkit.show.example("tickets"), kinds="casing", quiet=True)
        >>> run.robustness()[["candidate", "kind", "before", "after"]]
                 candidate    kind  before  after
        0       keyword-v1  casing     0.3    0.3
        1  conservative-v2  casing     0.8    0.8
        """
        from evalkit.stress_testing.robustness import robustness

        stress = self._stored.manifest.stress
        if not stress:
            raise EvalkitError(f"{self.folder} is an ordinary run, with no variations. Make some with evalkit.stress.")
        return robustness(self._variation_pairs, self.candidates, stress.kinds)

    def summary(self) -> Summary:
        """Give the run's figures and verdicts as plain data. It holds no ticket text.

        Returns
        -------
        dict
            The content of summary.json. Under "candidates", each has its "verdict", "gates", "metrics" and more.

        Examples
        --------
        >>> run = evalkit.run(evalkit.show.example("routing"), quiet=True)
        >>> run.summary()["candidates"]["naive-bayes"]["verdict"]
        'pass'
        """
        return deepcopy(self._summary)

    def __repr__(self) -> str:
        from evalkit.report.terminal import result_table

        return result_table(self._summary, self._outcomes, self._faults())

    def _faults(self, tickets: bool = True) -> list[str]:
        """Why many trials have no well-formed output. This may quote them, so it is kept out of the summary."""
        return commonest_faults(self._stored.shown, self._stored.config, tickets)

    def _write_summaries(self) -> None:
        write_summary_files(self._stored, self._summary, self._outcomes)

    @cached_property
    def _summary(self) -> Summary:
        summary = summary_of(self._stored, self._outcomes)
        stress = self._stored.manifest.stress
        if not stress:
            return summary
        from evalkit.stress_testing.stress_summary import with_stress

        return with_stress(summary, stress, self._stored.cases, self.robustness())

    @cached_property
    def _outcomes(self) -> Outcomes:
        """Those of the suite's gates. A stress run has none of those, and a gate for each kind of variation instead."""
        stored = self._stored
        if not stored.manifest.stress:
            return stored.outcomes
        from evalkit.stress_testing.robustness import drop_outcomes

        return drop_outcomes(self._variation_pairs, stored.candidates, stored.manifest.stress, stored.partial)

    @cached_property
    def _gates(self) -> pd.DataFrame:
        return gates_frame(self._outcomes)

    @cached_property
    def _label_pairs(self) -> pd.DataFrame:
        return label_pairs(self._stored.shown, self._stored.config)

    @cached_property
    def _variation_pairs(self) -> pd.DataFrame:
        from evalkit.stress_testing.robustness import pair_variations

        return pair_variations(self._stored.all_trials, self._stored.config)
