"""Random states for jobs that may start again on the CPU."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


class Replayable:
    """Gives the state that `random_state` stands for, rewound on later calls to where it first was."""

    def __init__(self, random_state: Any) -> None:
        self._given, self._start = random_state, None

    def __call__(self) -> np.random.RandomState:
        state = check_random_state(self._given)
        if self._given is None or state is self._given:
            if self._start is None:
                self._start = state.get_state(legacy=False)
            else:
                state.set_state(self._start)
        return state
