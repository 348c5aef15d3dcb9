"""Mini-batch k-means (Sculley 2010), with scikit-learn's draws, reassignment and stopping rules."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpuclust.algorithms.draws import RowSampler
from gpuclust.algorithms.problem import Problem
from gpuclust.algorithms.progress import Progress
from gpuclust.backends.protocol import MiniBatch


@dataclass
class Learner:
    """What carries over from step to step, beside the centres."""

    counts: np.ndarray
    rows_since_reassigning: int
    batch_size: int
    reassignment_ratio: float
    random_state: np.random.RandomState
    progress: Progress

    def step(self, state: MiniBatch, batch: np.ndarray | None, n_rows: int) -> float:
        """Learn from `n_rows` rows, at times giving starved clusters a new start. Returns their inertia."""
        self.rows_since_reassigning += self.batch_size
        is_due = self.rows_since_reassigning >= 10 * len(self.counts) or not self.counts.all()
        inertia, self.counts = state.step(batch)
        if is_due:
            self.rows_since_reassigning = 0
            self._reassign(state, batch, n_rows)
        return inertia

    def _reassign(self, state: MiniBatch, batch: np.ndarray | None, n_rows: int) -> None:
        is_starved = self.counts < self.reassignment_ratio * self.counts.max()
        if np.count_nonzero(is_starved) > n_rows / 2:
            is_starved[np.argsort(self.counts)[n_rows // 2 :]] = False
        if not is_starved.any():
            return
        starved = np.flatnonzero(is_starved)
        rows = self.random_state.choice(n_rows, len(starved), replace=False)
        self.progress.say(f"[MiniBatchKMeans] Reassigning {len(starved)} cluster centers.")
        # The least count that stays, so that they are not reassigned again at once.
        count = float(self.counts.min(where=~is_starved, initial=self.counts.max()))
        self.counts[starved] = count
        state.reassign(starved, rows if batch is None else batch[rows], count)


def best_start(
    problem: Problem,
    seed: Callable[[], np.ndarray],
    method: object,
    n_init: int,
    sample_size: int,
    learner: Learner,
) -> np.ndarray:
    """The first of `n_init` seedings with the least inertia on one sample."""
    sample, progress = learner.random_state.randint(0, problem.x.count, sample_size), learner.progress
    if n_init == 1 and not progress.verbose:
        return seed()
    validation, starts = problem.take(sample), []
    for attempt in range(1, n_init + 1):
        progress.say(f"Init {attempt}/{n_init} with method {method}")
        centers = seed()
        inertia = validation.assign(centers)[1]
        progress.say(f"Inertia for init {attempt}/{n_init}: {problem.callers_inertia(inertia)}")
        starts.append((inertia, centers))
    return min(starts, key=lambda start: start[0])[1]


def learn(
    problem: Problem, centers: np.ndarray, learner: Learner, max_iter: int, tol: float, patience: int | None
) -> tuple[np.ndarray, int, float]:
    """Returns the centres, the number of steps, and the smoothed inertia of a row."""
    x, progress, size = problem.x, learner.progress, learner.batch_size
    tolerance, n_steps = problem.tolerance(tol), max_iter * x.count // size
    state, sampler = (
        x.backend.minibatch(x, None, centers, learner.counts),
        RowSampler(x.count, problem.weights.host),
    )
    smoothing, smoothed, least, n_stale = min(size * 2.0 / (x.count + 1), 1), 0.0, np.inf, 0
    progress.begin("batches", n_steps)
    for step in range(1, n_steps + 1):
        inertia = learner.step(state, sampler.draw(learner.random_state, size), size) / size
        smoothed = inertia if step <= 2 else smoothed * (1 - smoothing) + inertia * smoothing
        previous, centers = centers, state.centers() if tolerance else centers
        progress.reach(step)
        if progress.verbose:
            ewa = f", ewa inertia: {problem.callers_square(smoothed)}" if step > 1 else ""
            progress.say(
                f"Minibatch step {step}/{n_steps}: mean batch inertia: {problem.callers_square(inertia)}{ewa}"
            )
        if step == 1:  # its inertia is the seeding's
            continue
        if tolerance and np.sum((centers - previous) ** 2) <= tolerance:
            progress.say(f"Converged (small centers change) at step {step}/{n_steps}")
            break
        least, n_stale = (smoothed, 0) if smoothed < least else (least, n_stale + 1)
        if patience is not None and n_stale >= patience:
            progress.say(f"Converged (lack of improvement in inertia) at step {step}/{n_steps}")
            break
    return state.centers(), step, smoothed
