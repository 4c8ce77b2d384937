import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalkit.core.load.journal import locked


@pytest.mark.thorough
def test_the_lock_admits_one_at_a_time_and_leaves_no_file(tmp_path):
    total = tmp_path / "total"
    total.write_text("0")

    def add_one(_):
        with locked(tmp_path), locked(tmp_path):
            before = int(total.read_text())
            time.sleep(0)  # lets another thread in, if the lock does
            total.write_text(str(before + 1))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(add_one, range(500)))
    assert total.read_text() == "500"
    assert list(tmp_path.iterdir()) == [total]
