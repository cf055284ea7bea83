from colonyforge import forge

SHELVES = {"kettle": 4, "lamp": 1}


@forge
def count_north(item: str) -> int:
    """Count an item in the north hall."""
    return SHELVES.get(item, 0)
