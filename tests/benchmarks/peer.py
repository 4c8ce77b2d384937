"""The same job in pydantic-evals. Its task is async and it draws no progress, which is its fastest way."""

import json
import sys
from pathlib import Path

from candidates import keyword
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def task(ticket):
    return keyword(ticket)


rows = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
cases = [Case(name=row["id"], inputs=row["ticket"], expected_output={"label": row["label"]}) for row in rows]
dataset = Dataset(name="benchmark", cases=cases, evaluators=[EqualsExpected()])
print(dataset.evaluate_sync(task, repeat=int(sys.argv[2]), max_concurrency=1, progress=False).averages().assertions)
