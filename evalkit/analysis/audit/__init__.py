"""`evalkit audit`: checks the evaluation itself, before any candidate is run."""

from typing import TYPE_CHECKING

from evalkit.analysis.audit.balance import commonest_answer, small_slices, unconfirmed
from evalkit.analysis.audit.bars import gates
from evalkit.analysis.audit.findings import Auditor, Finding
from evalkit.analysis.audit.leaks import cases_in_prompts, personal_data
from evalkit.analysis.audit.twins import twins
from evalkit.suite.folder import PathArg, Suite, load_suite

if TYPE_CHECKING:
    import pandas as pd

_SEARCHES = (twins, cases_in_prompts, personal_data, gates, unconfirmed, small_slices, commonest_answer)


def audit(suite: Suite | PathArg, *, reveal: bool = False) -> "pd.DataFrame":
    """One row for each finding, problems first. Held-out cases are counted, and named only under `reveal`."""
    import pandas as pd

    auditor = Auditor(suite if isinstance(suite, Suite) else load_suite(suite), reveal)
    findings = [found for search in _SEARCHES for found in search(auditor)]
    return pd.DataFrame(sorted(findings, key=lambda found: found.level != "problem"), columns=Finding._fields)
