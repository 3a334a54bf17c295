"""Reading a model's reply as the values that were asked for."""
