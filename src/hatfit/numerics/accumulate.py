"""The one pass over the data: pack a block, shift and weight its columns, add their products."""

from math import inf

from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Stack,
    add,
    entries,
    entry,
    multiply,
    product,
    scaled,
    set_entries,
    set_entry,
    two_sum,
)
from hatfit.numerics.block import COMPLETE, ROOTS, take_roots
from hatfit.numerics.compile import inline, kernel, routine, variable
from hatfit.numerics.fingerprint import (
    add_hashes,
    covers,
    drop_skipped,
    start_hashes,
    stir_into,
    stir_sparse,
)
from hatfit.numerics.gaps import skip_gaps
from hatfit.numerics.packing import (
    ROW_STRIDE,
    SPARE,
    Share,
    clear,
    list_upcoming,
    next_share,
    pace_for,
    pack,
)
from hatfit.numerics.scaling import (
    FIRST_SCALE,
    HIGHEST,
    LARGEST,
    LOWEST,
    SCALE,
    SHIFT,
    SKIPPED,
    make_room,
)
from hatfit.numerics.simd import (
    BLOCK_ROWS,
    LANES,
    aligned,
    broadcast,
    fma,
    lane_max,
    lane_min,
    lane_sum,
    load,
    peek_strided,
    prefetch,
    sqrt,
    store,
)
from hatfit.numerics.tiles import add_products, count_tiles
from hatfit.numerics.types import Floats, Indices, Matrix, Vector

# How products are summed: in float64 within a block, exactly, or exactly and with low parts.
PLAIN, EXACT, EXACT_WITH_LOW = range(3)
NOT_FINITE = -1


@kernel
def accumulate(
    table: Indices,
    width: int,
    start: int,
    count: int,
    weighting: int,
    precision: int,
    starts: Indices,
    columns: Indices,
    values: Floats,
    scratch: Floats,
    ahead: Indices,
    sums: Stack,
    facts: Matrix,
    fingerprint: Indices,
) -> int:
    """Add the rows from `start` to `count` to `sums` and `fingerprint`. Return where that stopped.

    It stops early at a row so heavy that the shifts no longer suit the weighted means, and
    returns `NOT_FINITE` at a value that is not.
    """
    block = aligned(scratch, width + SPARE + 1)
    hashes, unwanted = block[HIGH, width + SPARE], block[LOW, width + SPARE]
    for part in range(2):
        clear(block, variable(part), width, width + SPARE, min(count - start, BLOCK_ROWS))
    for j in range(width, width + SPARE):
        store(block, (HIGH, j, BLOCK_ROWS), broadcast(0.0))
    unweighted, has_ones = table[0, ROW_STRIDE] == 0 and weighting == ROOTS, False
    pace = pace_for(table, width, width + count_tiles(width, precision != PLAIN))
    while start < count:
        rows, with_low = min(BLOCK_ROWS, count - start), precision == EXACT_WITH_LOW
        has_ones &= rows == BLOCK_ROWS and facts[SCALE, 0] == 1.0  # They stay from block to block.
        pack(table, start, rows, block, with_low, variable(has_ones))
        skipped = skip_gaps(block, rows, width, with_low) if weighting == COMPLETE else 0
        start_hashes(block, rows, fingerprint, hashes)
        heaviest = facts[SHIFT, 0] if has_ones else take_roots(block, rows, weighting)
        has_ones = unweighted
        if facts[SCALE, 0] == 0.0:
            _begin(block, rows, width, heaviest, precision != PLAIN, facts)
        elif heaviest > 8.0 * facts[SHIFT, 0]:
            break
        # Rows that only fill the last register have weight zero.
        rounded, weighted = False, not unweighted or heaviest != 1.0 or rows % LANES != 0
        list_upcoming(table, start + rows, ahead)
        position = variable(0)
        for j in range(width - 1, -1, -1):  # The roots in column 0 weight the others first.
            own = hashes if j > 0 and covers(fingerprint, j) else unwanted
            upcoming, position = next_share(ahead, position, pace)
            squares, inexact = _shift_and_weight(
                block, j, rows, weighted, with_low, facts, own, upcoming
            )
            if not (facts[SCALE, j] == 1.0 and squares < LARGEST * LARGEST):
                squares = _rescale(block, j, rows, sums, facts)
                if not squares < inf:
                    return NOT_FINITE
            store(block, (HIGH, j, BLOCK_ROWS), broadcast(sqrt(squares)))
            rounded |= inexact
        if rounded and precision == EXACT:
            precision = EXACT_WITH_LOW
            continue
        add_products(block, rows, width, precision != PLAIN, with_low, sums, ahead, position, pace)
        if len(starts) and not _add_sparse(
            block, rows, width, with_low, starts[start:], columns, values, sums, facts
        ):
            return NOT_FINITE
        stir_sparse(rows, starts[start:], columns, values, hashes)
        if skipped:
            drop_skipped(block, rows, hashes)
        add_hashes(hashes, rows - skipped, fingerprint)
        facts[SKIPPED, 0] += skipped
        start += rows
    return start


@routine
def _begin(
    block: Stack, rows: int, width: int, heaviest: float, exact: bool, facts: Matrix
) -> None:
    """Start the facts, and shift each dense column by about its weighted mean in this block."""
    for j in range(facts.shape[1]):
        facts[SCALE, j], facts[LOWEST, j], facts[HIGHEST, j] = FIRST_SCALE, inf, -inf
    facts[SHIFT, 0], total = heaviest, 1e-300  # The ones are not shifted, so this place is free.
    for r in range(0, rows, LANES):  # The spare column lends its room to the relative weights.
        root = load(block, (HIGH, 0, r)) / max(heaviest, 1e-300)
        store(block, (HIGH, width, r), root * root)
        total += lane_sum(root * root)
    for j in range(1, width):
        mean, spread = broadcast(0.0), broadcast(0.0)
        for r in range(0, rows, LANES):
            mean = fma(load(block, (HIGH, width, r)) * (1 / total), load(block, (HIGH, j, r)), mean)
        centre = lane_sum(mean)
        for r in range(0, rows, LANES):
            distance = load(block, (HIGH, j, r)) - centre
            spread = fma(load(block, (HIGH, width, r)), max(distance, -distance), spread)
        facts[SHIFT, j] = _round_shift(centre, lane_sum(spread) / total, exact)
    clear(block, variable(HIGH), width, width + 1, rows)


@inline
def _round_shift(centre: float, spread: float, exact: bool) -> float:
    # Exact sums can spare a few digits. A far column does need its shift, and there the
    # subtraction is exact without a low part, because the two numbers are neighbours.
    if not (32.0 if exact else 0.25) * spread < abs(centre):
        return 0.0
    # Adding and removing a large number leaves few bits, so that counts and dummies stay exact.
    large = min(spread, 1e290) * 2.0**48
    return (centre + large) - large


@routine
def _shift_and_weight(
    block: Stack,
    j: int,
    rows: int,
    weighted: bool,
    with_low: bool,
    facts: Matrix,
    hashes: Vector,
    upcoming: Share,
) -> tuple[float, bool]:
    """Replace x by √w (x - shift). Return its sum of squares, and whether the shift may round."""
    shift = facts[SHIFT, j]
    untouched = j == 0 or (shift == 0.0 and not weighted)
    squares = other = broadcast(0.0)
    lowest, highest = broadcast(inf), broadcast(-inf)
    for r in range(0, rows, LANES):
        prefetch(upcoming[0] + upcoming[1] * r)
        z = load(block, (HIGH, j, r))
        lowest, highest = min(lowest, z), max(highest, z)
        stir_into(hashes, r, z)
        if with_low and not untouched:
            z, low = two_sum(z, -shift)
            z, low = multiply((z, low + load(block, (LOW, j, r))), entries(block, 0, r))
            store(block, (LOW, j, r), low)
            store(block, (HIGH, j, r), z)
        elif not untouched:
            z = (z - shift) * load(block, (HIGH, 0, r))
            store(block, (HIGH, j, r), z)
        squares, other = other, fma(z, z, squares)  # Two sums in turn hide the latency.
    least, most = lane_min(lowest), lane_max(highest)
    facts[LOWEST, j], facts[HIGHEST, j] = min(facts[LOWEST, j], least), max(facts[HIGHEST, j], most)
    within_factor_two = max(most - shift, shift - least) <= 0.5 * abs(shift)
    return lane_sum(squares + other), j > 0 and shift != 0.0 and not within_factor_two


@routine
def _rescale(block: Stack, j: int, rows: int, sums: Stack, facts: Matrix) -> float:
    """Bring a column into range, and return its new sum of squares."""
    peak, squares = broadcast(0.0), broadcast(0.0)
    for r in range(0, rows, LANES):
        z = load(block, (HIGH, j, r))
        peak = max(peak, max(z, -z))
    make_room(sums, variable(0), sums.shape[1], facts, j, lane_max(peak))
    for r in range(0, rows, LANES):
        z, low = scaled(entries(block, j, r), facts[SCALE, j])
        set_entries(block, j, r, (z, low))
        squares = fma(z, z, squares)
    return lane_sum(squares)  # type: ignore[no-any-return]


@routine
def _add_sparse(
    block: Stack,
    rows: int,
    width: int,
    with_low: bool,
    starts: Indices,
    columns: Indices,
    values: Floats,
    sums: Stack,
    facts: Matrix,
) -> bool:
    """Add the products of sparse entries with their row: for a factor, counts and group sums.

    Those with dense columns go below the diagonal, where a register takes several at once.
    """
    origin, line, unscale = block.ctypes.data, block.strides[1], 1.0 / facts[SCALE, 0]
    for r in range(rows):
        root = scaled(entry(block, 0, r), unscale)
        weighted = root[HIGH] != 1.0 or root[LOW] != 0.0
        for a in range(starts[r], starts[r + 1]):
            if columns[a] < 0:
                continue
            i, z = width + columns[a], multiply((values[HIGH, a], values[LOW, a]), root)
            if not abs(z[0]) * facts[SCALE, i] <= LARGEST:
                if not abs(z[0]) < inf:
                    return False
                make_room(sums, variable(0), sums.shape[1], facts, i, abs(z[0]))
            z = scaled(z, facts[SCALE, i])
            for j in range(0, width, LANES):
                address = variable(origin) + j * line + 8 * r
                low = peek_strided(address + block.strides[0], line) if with_low else broadcast(0.0)
                term = product((peek_strided(address, line), low), z)
                set_entries(sums, i, j, add(entries(sums, i, j), term))
            for b in range(starts[r], a + 1):
                if columns[b] >= 0:
                    k, other = width + columns[b], (values[HIGH, b], values[LOW, b])
                    other = scaled(multiply(other, root) if weighted else other, facts[SCALE, k])
                    top, bottom = min(i, k), max(i, k)
                    set_entry(sums, top, bottom, add(entry(sums, top, bottom), product(z, other)))
    return True
