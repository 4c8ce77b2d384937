"""Follows one page of the manual in the working folder, as its reader would: `python -m page_reader PAGE`.

- `python` and `sh` blocks run in order. The Python blocks share their names, and a last expression is shown as in a
  notebook. A command that fails stops the page.
- A `text` block is the whole output, on both streams, of the last such block before it. `...` stands for anything,
  and the amount of white space does not count.
- A block after "Save this as `FILE`:" is written to that file, and one after "Add this to the end of `FILE`:" is
  appended to it. Other words may stand for "this". Any other `toml` block must parse.
- `<!-- not run: reason -->` on the line before a block skips it, and its output.
"""

import ast
import linecache
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import tomllib
import traceback
import types
from dataclasses import dataclass
from pathlib import Path

from IPython.lib.pretty import pretty
from kernels import use_unix_sockets

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(r"<!-- not run: .+ -->$")
SAVE = re.compile(r"\b[Ss]ave\s[^.:]*?\bas\s`(\S+)`:$")
APPEND = re.compile(r"\b[Aa]dd\s[^.:]*?\bto\sthe\send\sof\s`(\S+)`:$")
# Jupyter interrupts a kernel before it shuts it down, and one that is not quite idle yet says so.
INTERRUPTED_KERNEL = "[IPKernelApp] ERROR | KeyboardInterrupt caught in kernel.\n"


@dataclass
class Block:
    language: str
    text: str
    line: int
    lead_in: str  # the prose between the block before and this one


def blocks_of(markdown):
    end = 0
    for fence in FENCE.finditer(markdown):
        line = markdown.count("\n", 0, fence.start()) + 1
        yield Block(fence[2], textwrap.dedent(fence[3]), line, markdown[end : fence.start()].strip())
        end = fence.end()


def matches(shown, printed):
    parts = [re.escape(" ".join(part.split())) for part in shown.split("...")]
    return re.fullmatch(".*".join(parts), " ".join(printed.split())) is not None


def run_python(block):
    name = f"<block at line {block.line}>"
    linecache.cache[name] = (len(block.text), None, block.text.splitlines(keepends=True), name)
    names = vars(sys.modules["__main__"])
    code = ast.parse(block.text, name)
    last = code.body.pop() if isinstance(code.body[-1], ast.Expr) else None
    exec(compile(code, name, "exec"), names)
    if last:
        value = eval(compile(ast.Expression(last.value), name, "eval"), names)
        if value is not None:
            print(pretty(value))


def run_shell(block):
    subprocess.run(["sh", "-ec", block.text], stdin=subprocess.DEVNULL, check=True)


RUNNERS = {"python": run_python, "sh": run_shell}


def output_of(block):
    """Run the block, and return what it and its child processes printed. An error gets that as a note."""
    streams = {number: os.dup(number) for number in (1, 2)}
    with tempfile.TemporaryFile("a+", encoding="utf-8") as capture:
        for number in streams:
            os.dup2(capture.fileno(), number)
        try:
            RUNNERS[block.language](block)
        except BaseException as error:
            capture.seek(0)
            error.add_note(capture.read())
            raise
        finally:
            for number, original in streams.items():
                os.dup2(original, number)
                os.close(original)
        capture.seek(0)
        return capture.read().replace(INTERRUPTED_KERNEL, "")


def write(path, text, mode):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open(mode, encoding="utf-8") as file:
        file.write(text)


def faults_of(page):
    """Follow the page, and yield the line and the description of each fault. An error ends it."""
    printed, skipped = "", False
    for block in blocks_of(page.read_text(encoding="utf-8")):
        try:
            if NOT_RUN.search(block.lead_in):
                skipped = skipped or block.language in RUNNERS
            elif saved := SAVE.search(block.lead_in):
                write(saved[1], block.text, "w")
            elif appended := APPEND.search(block.lead_in):
                write(appended[1], "\n" + block.text, "a")
            elif block.language in RUNNERS:
                printed, skipped = output_of(block), False
            elif block.language == "toml":
                tomllib.loads(block.text)
            elif block.language == "text" and not skipped and not matches(block.text, printed):
                yield block.line, f"the page shows\n{block.text}\nbut the output is\n{printed}"
        except (Exception, SystemExit):
            yield block.line, traceback.format_exc()
            return


def main(page):
    use_unix_sockets()
    # As in a notebook, the reader's names live in a main module without a file, and the working folder is on the path.
    sys.modules["__main__"] = types.ModuleType("__main__")
    sys.path.insert(0, "")
    faults = [f"{page}, line {line}: {fault}" for line, fault in faults_of(page)]
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
