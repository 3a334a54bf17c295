"""What a score does not show: results by class, by field and by round."""
