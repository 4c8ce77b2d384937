"""What each trial costs at the prices of `[costs]`, and the mean with its interval."""

import math
from collections.abc import Collection
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from evalkit.errors import EvalkitError
from evalkit.scoring.intervals import Metric, Numbers, paired, rate
from evalkit.suite.config import Config, Costs
from evalkit.suite.values import as_list


def prices_of(config: Config) -> Costs:
    if config.costs is None:
        raise EvalkitError("There are no prices. Give `wrong` and `handoff`, or add them under [costs] in suite.toml.")
    return config.costs


def missed_prices(trials: pd.DataFrame, config: Config) -> Numbers:
    """The dearest `missed` price among each trial's references, or NaN where none has one."""
    missed, found = prices_of(config).missed, np.full(len(trials), np.nan)
    for field in config.fields("label") if missed else ():
        references = trials[f"expected_{field}"].tolist()
        prices = [max((missed[r] for r in as_list(given) if r in missed), default=np.nan) for given in references]
        found = np.fmax(found, prices)
    return found


def charged(trials: pd.DataFrame, config: Config, passed: Any, abstained: Any) -> Numbers:
    """The cost of each trial, had it ended so."""
    prices = prices_of(config)
    mistake = np.nan_to_num(missed_prices(trials, config), nan=prices.wrong)
    return np.where(abstained, prices.handoff, np.where(passed, 0.0, mistake))


def abstentions(trials: pd.DataFrame) -> Numbers:
    if "abstained" not in trials:
        return np.zeros(len(trials), bool)
    return trials["abstained"].to_numpy(bool, na_value=False)


def trial_costs(trials: pd.DataFrame, config: Config) -> Numbers:
    return charged(trials, config, trials["passed"], abstentions(trials))


def possible_prices(config: Config) -> set[float]:
    prices = prices_of(config)
    handoff = [prices.handoff] if config.abstain_field else []
    return {prices.wrong, *handoff, *prices.missed.values()}


def mean_cost(costs: Numbers, prices: Collection[float], scale: float = 1) -> Metric:
    """Of costs with a row for each case and a column for each trial. `count` is their sum.

    The mean is a sum of prices times rates, so its interval is made from those rates' intervals (Zou and Donner 2008).
    A dear mistake that these cases happen not to show still widens it, which no bootstrap would.
    """
    trials, below, above = np.full(len(costs), costs.shape[1]), [], []
    for price in prices:
        share, low, high = itemgetter("value", "low", "high")(rate((costs == price).sum(1), trials, scale))
        # Wilson's lower end is too high after one or two events, so it is put at least half the width away.
        below.append(price * min(max(share - low, (high - low) / 2), share))
        above.append(price * (high - share))
    total = math.fsum(costs.ravel())
    value = round(total / costs.size, 12)
    low, high = max(value - math.hypot(*below), 0.0), min(value + math.hypot(*above), max(prices))
    return {"count": total, "of": costs.size, "value": value, "low": low, "high": high}


def cost_difference(differences: Numbers, config: Config, comparisons: int = 1) -> Metric:
    """The mean of per-case differences in cost, with the interval of a difference in units of the dearest price."""
    dearest = max(possible_prices(config)) or 1.0
    found = paired(differences / dearest, comparisons)
    return found | {key: round(found[key] * dearest, 9) for key in ("value", "low", "high")}
