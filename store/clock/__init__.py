"""The steady clock that stored times go by, and its conversion to times of day."""
