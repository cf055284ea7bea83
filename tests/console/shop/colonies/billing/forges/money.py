from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from colonyforge import Context, forge
from colonyforge.files.parameters import File


class Line(BaseModel):
    product: str
    quantity: int = Field(1, ge=1)


class Address(BaseModel):
    city: str
    floor: int = 0


@forge
def quote(
    customer: Annotated[str, Field(description="As it should appear on the offer.")],
    lines: list[Line],
    speed: Literal["standard", "express"] = "standard",
    extras: list[Literal["gift wrap", "insurance"]] | None = None,
    taxed: bool = True,
    address: Address | None = None,
    drawing: File | None = None,
) -> dict[str, Any]:
    """Work out an offer for a customer."""
    return {
        "customer": customer,
        "lines": lines,
        "terms": [speed, extras, taxed],
        "address": address,
        "drawing": drawing and drawing.read_bytes().decode(),
    }


@forge(side_effects=True)
def place_order(item: str, bags: Annotated[int, Field(ge=1)]) -> str:
    """Order bags of an item from the supplier."""
    with Path("orders.txt").open("a", encoding="utf-8") as orders:
        orders.write(f"{bags} {item}\n")
    if item == "ice":
        raise ConnectionError("the line went dead")
    return f"Ordered {bags} bags of {item}."


@forge(evidence=["complaint"])
def arbitrate(ctx: Context) -> str:
    """Decide on a complaint."""
    return f"Upheld: {ctx.evidence['complaint']}"
