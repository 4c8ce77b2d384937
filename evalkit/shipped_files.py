"""Where the notebooks and example suites are: inside an installed wheel, or beside a checkout's package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
NOTEBOOKS, CASES = ROOT / "notebooks", ROOT / "cases"
