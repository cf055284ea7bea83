from colonyforge import forge

SHELVES = {"kettle": 3}


@forge
def count_south(item: str) -> int:
    """Count an item in the south hall."""
    return SHELVES.get(item, 0)
