"""Sizes that the kernels' launches have in common."""

from gpuclust.backends.cuda.hardware import current_hardware

WARP = 32
REALS = ("float", "double")


def pieces(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return pieces(count, size) * size


def striding_blocks(items: int, items_a_block: int, blocks_a_multiprocessor: int = 8) -> int:
    """The grid of a kernel whose blocks loop over the items: enough to fill the card, and no more."""
    resident = current_hardware().multiprocessors * blocks_a_multiprocessor
    return max(1, min(pieces(items, items_a_block), resident))


def passes_within(seconds: float, n_rows: int, width: int, n_centers: int) -> int:
    """About how many passes of rows against centres fit in a time, on a slow card; at least one."""
    steps_a_second = 2e10 * current_hardware().multiprocessors
    reading_a_value = 16  # in such steps
    return max(1, int(seconds * steps_a_second / (n_rows * (width + 2) * (n_centers + reading_a_value))))
