import threading

import pytest

from tokstage.threads import alongside, map_at_once, map_in_order

both = pytest.mark.parametrize("mapper", [map_at_once, map_in_order])


@both
@pytest.mark.parametrize("count", [0, 1, 50])
def test_results_come_in_the_order_of_the_tasks(mapper, count):
    assert list(mapper(hex, range(count), 3)) == list(map(hex, range(count)))


@both
def test_tasks_run_side_by_side(mapper):
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(mapper(lambda _: meeting.wait(), range(3), 3)) == [0, 1, 2]


@pytest.mark.parametrize("caller_fails", [True, False])
def test_a_failure_on_any_thread_reaches_the_caller(caller_fails):
    meeting, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def work(_):
        meeting.wait()
        if (threading.current_thread() is caller) == caller_fails:
            raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        map_at_once(work, range(2), 2)


def test_work_alongside_is_done_in_order_by_the_time_the_tasks_end():
    done = []
    assert list(alongside(done.append, range(50))) == done == list(range(50))
    with pytest.raises(ZeroDivisionError):
        list(alongside((1).__truediv__, [1, 0]))
