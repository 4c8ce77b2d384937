"""CPU time and peak memory of `evalkit import` and `evalkit audit` on 1,000 tickets of 20 kB.

    python tests/benchmarks/importing.py [CHECKOUT]

CHECKOUT is another version's folder, to measure in place of this one.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

TICKETS, SIZE = 1_000, 20_000


def write_export(path, kind):
    dice = random.Random(0)
    words = ["".join(dice.choices("etaoinshrdlucmfw", k=dice.randint(2, 9))) for _ in range(20_000)]

    def sentence():
        return " ".join(dice.choices(words, k=12)).capitalize() + "."

    def line():
        if kind == "HTML":
            return f'<div style="color:#333"><span>{sentence()}</span> <b>{dice.choice(words)}</b></div>'
        if kind == "logs" and dice.random() < 0.7:
            time = f"2025-06-{dice.randint(10, 28)} 10:{dice.randint(10, 59)}:12.{dice.randrange(1000)}"
            return f"{time} at 10.0.{dice.randrange(256)}.7 in {dice.randrange(900)} ms, sent {dice.randrange(10**8)}"
        return sentence()

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["ID", "Requester", "Description", "Type"])
        for number in range(TICKETS):
            name = " ".join(dice.choices(words, k=2)).title() + "ez"
            lines, size = [f"<p>{name}</p>" if kind == "HTML" else name], 0
            while size < SIZE:
                lines.append(line())
                size += len(lines[-1]) + 1
            lines.append(f"ann{number}@shop.example, +44 20 7946 {number:04}")
            writer.writerow([number, name, "\n".join(lines), dice.choice(["bug", "billing"])])


def measure(checkout, *arguments):
    command = [sys.executable, "-m", "evalkit", *map(str, arguments)]
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1000:.0f} MB"


def main(checkout):
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("prose", "logs", "HTML"):
            export, suite = Path(folder, f"{kind}.csv"), Path(folder, kind)
            write_export(export, kind)
            imported = measure(checkout, "import", export, "--into", suite, "--names", "Requester")
            print(f"{kind}: import {imported}; audit {measure(checkout, 'audit', suite)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[2])
