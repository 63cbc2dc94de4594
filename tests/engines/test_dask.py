"""Fits on a real cluster of worker processes agree with fits in memory."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.data.dask import collections
from hatfit.data.task_graphs import Scheduler
from tests import exact, hard_problems

ROWS = 3000
UNEVEN = (0, 1, 1200, 0, 7, 1792, 0)
HARD = ["condition_1e13", "calendar_polynomial", "offset_response", "spread_weights"]
slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def arrays():
    problem = hard_problems.make("ordinary", ROWS, 3)
    return problem.X, problem.y, np.random.default_rng(1).uniform(0.5, 2, ROWS)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(2)
    x, z = np.sort(rng.uniform(0, 10, ROWS)), rng.normal(size=ROWS)
    site = rng.choice(["north", "south"], ROWS)
    site[-20:] = "east"  # It is the baseline, and only the last partition has it.
    y = np.sin(x) + z + (site == "south") + rng.normal(size=ROWS) * (1 + x / 10)
    z[[5, 1500]] = np.nan
    columns = {"y": y, "x": x, "z": z, "site": site, "w": rng.uniform(0.5, 2, ROWS)}
    return pd.DataFrame(columns | {"lab": rng.integers(40, size=ROWS)})


def chunked(values, rows=UNEVEN):
    return None if values is None else da.from_array(values, (rows, *values.shape[1:]))


def cut(table, lengths=UNEVEN):
    ends = np.cumsum(lengths)
    return [table.iloc[end - length : end] for end, length in zip(ends, lengths, strict=True)]


def frame_of(table):
    return dd.from_delayed(list(map(dask.delayed, cut(table))), meta=table.iloc[:0])


def write(table, folder, suffix):
    for k, part in enumerate(cut(table, (1201, 7, 1792))):
        getattr(part, f"to_{suffix}")(folder / f"part{k}.{suffix}", index=False)
    return str(folder / f"*.{suffix}")


def assert_same(fit, expected, digits=13):
    assert (fit.names, fit.nobs, fit.n_dropped) == (
        expected.names,
        expected.nobs,
        expected.n_dropped,
    )
    assert min(exact.scores(fit, expected).values()) >= digits


def message_of(*arguments, **options):
    with pytest.raises(hf.DataError) as caught:
        hf.fit(*arguments, **options)
    return str(caught.value)


def logged(log, piece):
    with log.open("a") as file:
        file.write(f"{os.getpid()}\n")
    return piece


@pytest.mark.parametrize("family", [f if f in HARD else slow(f) for f in hard_problems.FAMILIES])
def test_hard_problems_keep_13_digits(client, family):
    problem = hard_problems.make(family, ROWS, 5)
    rows = UNEVEN if len(problem.y) == ROWS else 2
    names = ("X", "y", "weights", "sigma")
    spread = replace(problem, **{name: chunked(getattr(problem, name), rows) for name in names})
    fit = spread.fit(client=client)
    assert_same(fit, problem.fit())
    assert min(exact.scores(fit, problem.truth).values()) >= 13


def test_arrays_may_be_chunked_differently_or_not_at_all(client, arrays):
    X, y, w = arrays
    expected, tiled = hf.fit(X, y, weights=w), da.from_array(X, (700, 2))
    assert_same(hf.fit(tiled, chunked(y), weights=chunked(w, 1100), client=client), expected)
    assert_same(hf.fit(chunked(X), y, weights=w, client=client), expected)
    assert_same(hf.fit(X, chunked(y), weights=chunked(w), client=client), expected)


@pytest.mark.parametrize("rows", [1000, (500, 1500, 1000), 700, None])
def test_chunk_sizes_may_be_unknown(client, arrays, rows):
    X, y, _ = arrays
    kept = y > 3
    response = chunked(y, rows)[chunked(kept, rows)] if rows else y[kept]
    fit = hf.fit(chunked(X, 1000)[chunked(kept, 1000)], response, client=client)
    expected = hf.fit(X[kept], y[kept])
    assert_same(fit, expected)
    assert_allclose(fit.residuals, expected.residuals, atol=1e-13)


def test_several_responses_sparse_chunks_and_persisted_arrays(client, arrays):
    X, y, w = arrays
    Y = np.column_stack([y, w])
    fits = hf.fit(client.persist(chunked(X, 700)), da.from_array(Y, (900, 1)), client=client)
    assert_allclose(fits.coef, hf.fit(X, Y).coef, rtol=1e-13)
    sparse = chunked(X, 700).map_blocks(scipy.sparse.csr_array)
    assert_same(hf.fit(sparse, y, client=client), hf.fit(X, y))


def test_the_bits_depend_on_the_partitions_and_not_on_the_scheduler(client, arrays):
    X, y = (chunked(each, 37) for each in arrays[:2])
    fit, threaded = hf.fit(X, y, client=client), hf.fit(X, y)
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(fit.cov, hf.fit(X, y).cov)
    assert_array_equal(fit.cov, threaded.cov)
    assert_same(fit, hf.fit(*arrays[:2]))


@pytest.mark.parametrize("formula", ["y ~ z * site", "y ~ bs(x, 6) + I(scale(w)^2) + site"])
def test_levels_and_knots_are_global(client, table, formula):
    assert_same(hf.fit(formula, frame_of(table), client=client), hf.fit(formula, table))


def test_a_frame_as_x_with_any_kind_of_y(client, table):
    frame, inputs = frame_of(table), ["x", "site"]
    expected = hf.fit(table[inputs], table.y, weights=table.w)
    for y in (frame.y, frame[["y"]], dd.from_pandas(table.y, npartitions=7), table.y):
        assert_same(hf.fit(frame[inputs], y, weights=frame.w, client=client), expected)
    basis = hf.Gaussian(4)
    fit = hf.fit(frame.x, frame.y, basis=basis, client=client)
    assert_same(fit, hf.fit(table.x, table.y, basis=basis))


def test_a_y_whose_rows_are_in_another_order_is_refused(client, table):
    frame = frame_of(table)
    assert "another order" in message_of(frame[["x"]], frame_of(table[::-1]).y, client=client)


def test_filtered_parquet_frames_and_shuffled_ones(client, table, tmp_path):
    frame = dd.read_parquet(write(table, tmp_path, "parquet"))
    frame, expected = frame[frame.x > 5], hf.fit("y ~ x + z", table[table.x > 5], cov="HC1")
    assert_same(hf.fit(frame[["x", "z"]], frame.y, cov="HC1", client=client), expected)
    shuffled = frame.shuffle("lab", shuffle_method="p2p")
    assert_same(hf.fit("y ~ x + z", shuffled, cov="HC1", client=client), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HC3", "weights": "w"},
        {"cov": hf.Cluster("lab")},
        {"cov": hf.NeweyWest(12)},
        {"ridge": 3.0},
        {"ridge": "auto"},
    ],
    ids=str,
)
def test_covariances_and_ridge(client, table, options):
    fit = hf.fit("y ~ x + z + site", frame_of(table), client=client, **options)
    expected = hf.fit("y ~ x + z + site", table, **options)
    # The place of a smooth minimum, as the best penalty is, has fewer digits than its height.
    rtol = 1e-7 if options.get("ridge") == "auto" else 1e-12
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=rtol)


@pytest.mark.parametrize("solver", ["gd", slow("cg"), slow("sgd")])
def test_iterative_solvers(client, arrays, solver):
    X, y, _ = arrays
    fit = hf.fit(chunked(X), chunked(y), solver=solver, client=client)
    assert fit.converged
    assert_allclose(fit.coef, hf.fit(X, y).coef, rtol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"criterion": "loo"}, slow({"groups": "lab"}), slow({"time": True})], ids=str
)
def test_selection_has_the_same_folds_and_scores(client, table, options):
    formulas = ["y ~ z", "y ~ z + poly(x, 3)", "y ~ z + x"]
    choice = hf.select(formulas, frame_of(table), client=client, **options)
    expected = hf.select(formulas, table, **options)
    pd.testing.assert_frame_equal(choice.table(), expected.table(), rtol=1e-11)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_groups(client, table, cov):
    fits = hf.fit_groups("y ~ x + z", frame_of(table), by="site", cov=cov, client=client)
    expected = hf.fit_groups("y ~ x + z", table, by="site", cov=cov)
    assert list(fits) == list(expected)
    assert_allclose([fits.coef, fits.se], [expected.coef, expected.se], rtol=1e-12)
    assert_allclose(fits["east"].residuals, expected["east"].residuals, atol=1e-12)


def test_per_row_results_are_in_order_and_numbered_globally(client, table):
    fit = hf.fit("y ~ x + z", frame_of(table), client=client)
    pd.testing.assert_frame_equal(fit.influence(), hf.fit("y ~ x + z", table).influence())


@pytest.mark.parametrize("suffix", [slow("csv"), "parquet"])
def test_files_are_read_by_the_workers(client, table, tmp_path, suffix):
    files, formula = write(table, tmp_path, suffix), "y ~ bs(x, 5) + z + site"
    options = {"cov": hf.NeweyWest(3), "weights": table.w.to_numpy()}
    expected = hf.fit(formula, files, **options)
    assert_same(hf.fit(formula, files, client=client, **options), expected, digits=12)


def test_one_large_parquet_file_is_shared(client, table, tmp_path, monkeypatch):
    monkeypatch.setattr(collections, "_PART_VALUES", 8 * 700)
    path, spoilt = (
        tmp_path / "one.parquet",
        table.assign(w=table.w.mask(table.index == 2500, np.inf)),
    )
    spoilt.to_parquet(path)
    fit = hf.fit("y ~ x + z", path, client=client)
    assert len(fit._estimate.rows.rows.source.lead.keys) == 5
    assert_same(fit, hf.fit("y ~ x + z", table))
    assert "row 2501 of" in message_of("y ~ w", path, client=client)


@pytest.mark.parametrize(("column", "cell"), [("x", "3,750 g"), ("x", "inf")])
def test_a_bad_cell_gives_the_same_error_with_its_file(client, table, tmp_path, column, cell):
    spoilt = table.astype({column: object})
    spoilt.loc[[2000, 2900], column] = cell
    files = write(spoilt, tmp_path, "csv")
    message = message_of("y ~ x + site", files, client=client)
    assert message == message_of("y ~ x + site", files)
    assert f"line 794 of {tmp_path / 'part2.csv'}" in message


def test_levels_that_differ_in_case_between_files_are_refused(client, table, tmp_path):
    shouted = table.site.mask((table.index >= 1208) & (table.site == "north"), "NORTH")
    files = write(table.assign(site=shouted), tmp_path, "csv")
    message = message_of("y ~ site", files, client=client)
    assert "differ only in case" in message
    assert "part2.csv" in message


def test_errors_name_the_first_bad_row_of_all_the_data(client, table, arrays):
    spoilt = table.assign(x=table.x.mask(table.index.isin([1205, 2900]), np.inf))
    message = message_of("y ~ x", frame_of(spoilt), client=client)
    assert message == message_of("y ~ x", spoilt)
    assert "row 1205" in message
    X, y, _ = arrays
    assert message_of(chunked(X), chunked(y)[1:], client=client) == message_of(X, y[1:])
    assert "3,000 rows, but y has 2,999" in message_of(frame_of(table[["x"]]), y[1:], client=client)
    assert "no rows" in message_of("y ~ x", frame_of(table).query("x < 0"), client=client)
    with pytest.raises(hf.OptionError, match="client must be"):
        hf.fit(X, y, client="a cluster")


def test_partitions_that_change_between_passes_are_noticed(client, table, tmp_path):
    fit = hf.fit("y ~ x", files := write(table, tmp_path, "csv"), client=client)
    table.iloc[:5].to_csv(files.replace("*", "part1"), index=False)
    with pytest.raises(hf.DataError, match="has changed"):
        fit.residuals  # noqa: B018


def test_a_killed_worker_changes_no_bit_and_counts_no_row_twice(client, arrays, tmp_path):
    X, y, _ = arrays
    marker = tmp_path / "killed"

    def fatal(piece, block_id=None):
        if block_id[0] == 11 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os._exit(1)
        return piece

    expected = hf.fit(chunked(X, 125), y, client=client)
    fit = hf.fit(chunked(X, 125).map_blocks(fatal, meta=X[:0]), y, client=client)
    assert int(marker.read_text()) != os.getpid()
    assert fit.nobs == ROWS
    assert_array_equal([fit.coef, fit.se], [expected.coef, expected.se])
    client.wait_for_workers(2, timeout=60)


def test_a_plain_fit_makes_each_partition_once_on_a_worker(client, table, arrays, tmp_path):
    log, (X, y, _) = tmp_path / "log", arrays
    lazy = chunked(X, 300).map_blocks(partial(logged, log), meta=X[:0])
    with client.as_current(), dask.config.set(scheduler=client):
        hf.fit(lazy, lazy[:, 0] + chunked(y, 300))
    assert len(log.read_text().split()) == 10
    assert str(os.getpid()) not in log.read_text().split()
    log.unlink()
    frame = dd.from_pandas(table, npartitions=10).map_partitions(
        partial(logged, log), meta=table.iloc[:0]
    )
    hf.fit(frame[["x", "z"]], frame.y, client=client)
    assert len(log.read_text().split()) == 11  # The first also shows what the columns hold.


def test_only_summaries_travel(client, monkeypatch):
    X = da.random.default_rng(0).normal(size=(400_000, 3), chunks=(50_000, 3))
    y = X[:, 0] + da.random.default_rng(1).normal(size=400_000, chunks=50_000)
    sizes, results = [], Scheduler.results

    def measured(self, graph, keys):
        assert all(key[0].startswith("hatfit-") for key in graph)  # No task yields a partition.
        for parcel in results(self, graph, keys):
            sizes.append(len(parcel.content))
            yield parcel

    monkeypatch.setattr(Scheduler, "results", measured)
    hf.fit(X, y, cov="HC3", client=client)
    assert 0 < max(sizes) < 5000


def test_workers_start_no_threads_of_their_own(client, table, tmp_path):
    X = da.random.default_rng(0).normal(size=(3_000_000, 3), chunks=(1_500_000, 3))
    fit = hf.fit(X[:, 1:], X[:, 0], client=client)
    client.compute(fit.predict(X[:, 1:]).sum()).result()
    names = client.run(lambda: [thread.name for thread in threading.enumerate()])
    assert not [name for each in names.values() for name in each if name.startswith("hatfit")]
    hf.fit("y ~ x", write(table, tmp_path, "parquet"), client=client)
    pools = client.run(lambda: "polars" in sys.modules and sys.modules["polars"].thread_pool_size())
    assert max(pools.values()) == 1


def test_predictions_stay_lazy(client, table, arrays, tmp_path):
    log, (X, y, w) = tmp_path / "log", arrays
    lazy = da.from_array(X, (UNEVEN, 2)).map_blocks(partial(logged, log), meta=X[:0])
    for fit in (hf.fit(X, y), hf.fit(X, np.column_stack([y, w]))):
        log.unlink(missing_ok=True)
        predicted = fit.predict(lazy)
        assert predicted.shape == fit.predict(X).shape
        assert not log.exists()
        assert_array_equal(client.compute(predicted).result(), fit.predict(X))
    for fit in (hf.fit("y ~ bs(x, 4) + z + site", table), hf.fit_groups("y ~ z", table, "site")):
        series = client.compute(fit.predict(frame_of(table))).result()
        assert_array_equal(series, fit.predict(table))
        assert series.index.equals(table.index)
        with pytest.raises(hf.DataError, match="'z'"):
            fit.predict(frame_of(table)[["x", "site"]])
    line = hf.fit(table.x.to_numpy(), table.y.to_numpy())
    assert_array_equal(line.predict(frame_of(table).x).compute(), line.predict(table.x))
    assert_array_equal(line.predict(chunked(y)).compute(), line.predict(y))


def test_a_closed_client_is_explained(client, arrays):
    with Client(client.scheduler.address, set_as_default=False) as own:
        fit = hf.fit(chunked(arrays[0]), arrays[1], client=own)
    with pytest.raises(hf.DataError, match="client is closed"):
        fit.residuals  # noqa: B018


def test_the_command_takes_a_scheduler(client, table, tmp_path):
    files, address = write(table, tmp_path, "csv"), client.scheduler.address
    command = ["-m", "hatfit", "fit", files, "y ~ x + site", "--json", "--scheduler", address]
    before = client.cluster.scheduler.n_tasks
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert_allclose(json.loads(done.stdout)["coef"], hf.fit("y ~ x + site", table).coef, rtol=1e-13)
    assert client.cluster.scheduler.n_tasks > before
    assert not done.stderr


@pytest.mark.slow
def test_other_fits_do_not_import_dask():
    code = "import hatfit as hf, sys; hf.fit('y ~ x', {'x': [1, 2], 'y': [1, 3]}).predict({'x': 1})"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'dask' not in sys.modules"], check=True)
