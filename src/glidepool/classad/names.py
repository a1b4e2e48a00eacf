FUNCTION_NAMES: frozenset[str] = frozenset()
