"""What measurements show: the proof, the findings and the advice."""
