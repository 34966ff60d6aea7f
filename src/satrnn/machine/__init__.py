"""The state machine that a network follows: extracted, and then refuted or proved."""
