from typing import Any

open_merging: Any = None
first_equal_rows: Any = None
stored_bytes: Any = None
