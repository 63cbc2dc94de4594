import multiprocessing
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hatfit as hf
from hatfit.engines.threads import Threads


def coefficients(seed):
    rng = np.random.default_rng(seed)
    return hf.fit(rng.normal(size=(200_000, 6)), rng.normal(size=200_000), threads=2).coef


def test_several_threads_can_fit_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(coefficients, range(8))), list(map(coefficients, range(8)))
        )


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_can_fit():
    expected = coefficients(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(coefficients, [0]).get(timeout=60), expected)


@pytest.mark.parametrize(("streamed", "ahead"), [(True, 5), (False, 6)])
def test_results_come_in_order_with_few_under_way(streamed, ahead):
    drawn, workers = [], set()

    def work(k):
        workers.add(threading.get_ident())
        return time.sleep(k % 3 / 1000) or k

    items = (drawn.append(k) or k for k in range(40))
    for k, result in enumerate(Threads(3).map(work, items, streamed=streamed)):
        assert result == k
        assert len(drawn) <= k + ahead
    assert k == 39
    assert len(workers) <= 3


def test_the_first_item_to_fail_gives_the_error_even_if_a_later_one_fails_sooner():
    def work(k):
        time.sleep(0.002 if k != 5 else 0.05)
        if k >= 5:
            raise ValueError(k)

    with pytest.raises(ValueError, match=r"^5$"):
        list(Threads(2).map(work, range(20)))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_abandons_the_remaining_rows():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach only the main thread")
    x, seen, main = np.arange(3e6), [], threading.get_ident()

    def basis(rows):
        if len(rows) > 1000:
            seen.append(len(rows))
            if rows[0] == 0:
                signal.pthread_kill(main, signal.SIGINT)
            time.sleep(0.01)
        return rows

    with pytest.raises(KeyboardInterrupt):
        hf.fit(x, x, basis=basis, threads=2)
    assert sum(seen) < len(x) / 2


def test_a_progress_bar_shows_only_when_asked(capsys):
    hf.fit([1, 2, 3], [1, 2, 4])
    assert capsys.readouterr().err == ""
    hf.fit([1, 2, 3], [1, 2, 4], progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "later",
    [
        lambda fit, x: fit.predict(x),
        lambda fit, x: fit.interval(x),
        lambda fit, x: fit.design(x),
        lambda fit, x: fit.residuals,
        lambda fit, x: fit.check(),
    ],
    ids=["predict", "interval", "design", "residuals", "check"],
)
def test_later_work_keeps_to_the_threads_of_the_fit(later):
    x, seen = np.linspace(0, 1, 1_000_000), set()

    def basis(rows):
        seen.add(threading.get_ident())
        return rows

    later(hf.fit(x, np.sin(x), basis=basis, threads=1), x)
    assert seen == {threading.get_ident()}
