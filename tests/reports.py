"""A suite whose every piece of text is hostile, and ways to read what the views make of it."""

import json

from bs4 import BeautifulSoup

import evalkit

SCRIPT = "<script>window.hacked = 1</script><img src=x onerror='window.hacked = 2'></table><!--"
TICKETS = {
    "script": f"zebra {SCRIPT}",
    "maths": "zebra costs $5 and $10, 50% of $5 # $10, *starred* {{ 7 * 7 }} \\(x\\)",
    "formula": '=HYPERLINK("http://example.invalid", "zebra")',
    "lines": "zebra first line\nsecond\tline\u2028third \x1b[2J 日本語",
    "template": 'zebra let dt_args = {}; <table id="table_id"></table>',
    "odd id/#?<b>": "zebra with an odd id",
}
LABELS = ["_a $x$ <i>", "=b"]


def hostile_run(folder, **options):
    (folder / "suite").mkdir()
    (folder / "suite" / "suite.toml").write_text(
        f"name = {json.dumps('n' + SCRIPT)}\npolicy = {json.dumps(SCRIPT)}\ntrials = 2\n"
        f'[output.label]\nlabels = {json.dumps(LABELS)}\n[gates.all]\nmetric = "passed"\nat_least = 1.0\n'
    )
    cases = [
        {
            "id": id,
            "ticket": ticket,
            "expected": LABELS[0],
            "group": "$g^ <u>",
            "rationale": "zebra why",
            "from": "zebra",
        }
        for id, ticket in TICKETS.items()
    ]
    cases += [{"id": f"plain-{n}", "ticket": f"zebra number {n}", "expected": LABELS[n % 2]} for n in range(60)]
    cases.append({"id": "secret-id", "ticket": "okapi", "expected": LABELS[0], "held_out": True})
    (folder / "suite" / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))

    def echo(ticket):
        if "odd" in ticket:
            raise ValueError(ticket)
        return ticket

    candidates = {"<b>echo": echo, "_steady$": lambda ticket: LABELS[1]}
    return evalkit.run(folder / "suite", candidates=candidates, note=SCRIPT, out=folder / "run", quiet=True, **options)


def words(html):
    """What a reader sees, without scripts."""
    page = BeautifulSoup(getattr(html, "data", html), "html.parser")
    for hidden in page(["script", "style"]):
        hidden.decompose()
    for block in page(["td", "th", "p", "div", "h1", "h2", "h3", "li"]):
        block.append(" ")
    return " ".join(page.get_text().split())
