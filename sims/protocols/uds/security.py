"""The state of security access: the seed that waits for its key, and the count of wrong keys."""

import random

from sims.protocols.uds.codes import NegativeResponse, Nrc, require


class Lock:
    """The lock outlasts a reset of the ECU. Otherwise a client could reset it to try keys without end."""

    def __init__(self, seeds: random.Random, attempts: int, delay_s: float) -> None:
        self._seeds = seeds
        self._attempts = attempts
        self._delay_s = delay_s
        self._wrong_keys = 0
        self._barred_until = 0.0
        self._challenge: tuple[int, bytes] | None = None
        """The level and the seed that were last given out."""

    def give_seed(self, level: int, length: int, now: float) -> bytes:
        require(now >= self._barred_until, Nrc.REQUIRED_TIME_DELAY_NOT_EXPIRED)
        seed = self._seeds.randrange(1, 256**length).to_bytes(length)  # Zeros would mean "unlocked".
        self._challenge = level, seed
        return seed

    def seed_for(self, level: int) -> bytes:
        if not self._challenge or self._challenge[0] != level:
            raise NegativeResponse(Nrc.REQUEST_SEQUENCE_ERROR, "each key needs a new seed of its level")
        return self._challenge[1]

    def forget_seed(self) -> None:
        self._challenge = None

    def try_key(self, is_right: bool, now: float) -> None:
        """Use up the seed, and refuse a wrong key."""
        self.forget_seed()
        self._wrong_keys = 0 if is_right else self._wrong_keys + 1
        if self._wrong_keys >= self._attempts:
            self._wrong_keys = 0
            self._barred_until = now + self._delay_s
            raise NegativeResponse(Nrc.EXCEEDED_NUMBER_OF_ATTEMPTS)
        require(is_right, Nrc.INVALID_KEY)
