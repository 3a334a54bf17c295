import dspy
from pydantic import BaseModel


class Order(BaseModel):
    item: str
    quantity: int
    city: str


class ExtractOrder(dspy.Signature):
    """Extract the order: the item as the message writes it, how many are wanted, and the city they go to."""

    message: str = dspy.InputField()
    order: Order = dspy.OutputField()
