"""Forked children may return results, and cannot change them or block their parent."""

import os
import sys
import time

import pytest

from whyso.runtime.forked_map import allow_forking, map_forked

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
PARENT_ID = os.getpid()


def assert_exited(process_id):
    with pytest.raises(ProcessLookupError):
        os.kill(process_id, 0)


def test_nothing_is_forked_by_default(monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert map_forked(abs, [-1, -2, 3]) == [1, 2, 3]


def test_children_return_large_results_in_order(tmp_path):
    def create_text(index):
        (tmp_path / str(index)).touch()
        while index == 0 and not all((tmp_path / name).exists() for name in "12"):
            time.sleep(0.01)  # both children have then sent their first results
        return os.getpid(), str(index) * 200_000

    with allow_forking(3):
        process_ids, texts = zip(*map_forked(create_text, range(9)), strict=True)
    assert texts == tuple(str(index) * 200_000 for index in range(9))
    assert process_ids[0] == PARENT_ID and len({PARENT_ID, *process_ids[-2:]}) == 3
    assert_exited(process_ids[-1])


@pytest.mark.parametrize("fail", [lambda: time.sleep(600), lambda: 1 / 0, lambda: os._exit(1)])
def test_a_child_that_blocks_or_fails_has_no_effect(fail):
    def square(value):
        return value**2 if os.getpid() == PARENT_ID else fail()

    with allow_forking(2):
        assert map_forked(square, range(4)) == [0, 1, 4, 9]


def test_the_parent_raises_a_tasks_error():
    with allow_forking(2), pytest.raises(ZeroDivisionError):
        map_forked(lambda value: 1 / value, [1, 2, 0])
