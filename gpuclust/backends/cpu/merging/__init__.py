from typing import Any

open_merging: Any = None
