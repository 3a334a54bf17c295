"""What keeps a candidate from winning, whatever it scores."""

OVER_LIMIT, TOO_DEAR = "over the token limit", "too dear to test"
