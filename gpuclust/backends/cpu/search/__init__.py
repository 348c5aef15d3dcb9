from typing import Any

open_search: Any = None
