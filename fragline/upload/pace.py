"""How much to have on its way at once. No I/O and no clock of its own."""

# All that is in flight should take the longer of these: a break then loses little, and so does
# waiting for answers.
_AIM_S = 1.0
_AIM_ROUND_TRIPS = 4
_LEAST_BYTES = 16 << 10
_FIRST_BYTES = 512 << 10
_MOST_BYTES = 16 << 20
_WORTH_SPLITTING_BYTES = 256 << 10  # each request is an object to store, and to pay for
_LARGEST_BODY_BYTES = 4 << 20


class Pace:
    def __init__(self, limit_bytes_per_s: int | None) -> None:
        self.budget_bytes = min(_FIRST_BYTES, limit_bytes_per_s or _FIRST_BYTES)
        self._quickest_s = float("inf")  # about a round trip, as some requests are small

    def body_bytes(self, max_in_flight: int) -> int:
        least_bytes = min(self.budget_bytes, _WORTH_SPLITTING_BYTES)
        share_bytes = self.budget_bytes // min(max_in_flight, 4)
        return min(max(share_bytes, least_bytes), _LARGEST_BODY_BYTES)

    def note(self, delivered_bytes: int, took_s: float) -> None:
        """Note how long a request took, and the bytes answered meanwhile, with its own."""
        self._quickest_s = min(self._quickest_s, took_s)
        aim_s = max(_AIM_S, _AIM_ROUND_TRIPS * self._quickest_s)
        fitting_bytes = max(int(delivered_bytes / took_s * aim_s), _LEAST_BYTES)
        if took_s > aim_s:
            self.budget_bytes = min(fitting_bytes, self.budget_bytes)
        else:  # a quick request says little of a much larger one
            grown_bytes = min(fitting_bytes, 4 * delivered_bytes, _MOST_BYTES)
            self.budget_bytes = max(grown_bytes, self.budget_bytes)
