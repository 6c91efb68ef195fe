"""Which model an id or a name means, remembered for as long as Redis has told of no change."""

import threading
import time
from contextlib import suppress

from app.store.database import AWAY, Database
from app.store.models import RENAMES, Models

# A subscription can die unnoticed, so it must prove itself this often.
LEASE_SECONDS = 5
CONFIRMATION_SECONDS = 2


class Refs:
    """Every recall first looks for unread news. Redis sends it with its reply to the writer, so whoever has seen a
    name move, through any replica, is answered by the new model.
    """

    def __init__(self, database: Database, models: Models) -> None:
        self._models, self._news = models, database.redis.pubsub()
        self._ids: dict[str, str] = {}
        self._expires = 0.0
        self._lock = threading.Lock()

    def recall(self, ref: str) -> str | None:
        """The model's id, if that is known without waiting."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            return self._ids.get(ref) if self._is_fresh() else None
        finally:
            self._lock.release()

    def resolve(self, ref: str) -> str:
        with self._lock:
            if not self._is_fresh():
                self._start_afresh()
            if ref not in self._ids:
                self._ids[ref] = self._models.resolve(ref)
            return self._ids[ref]

    def _is_fresh(self) -> bool:
        with suppress(*AWAY):
            if time.monotonic() < self._expires and not self._news.connection.can_read():
                return True
        self._expires = 0
        return False

    def _start_afresh(self) -> None:
        """Subscribing again does no harm, and its confirmation comes after all earlier news."""
        self._ids.clear()
        with suppress(*AWAY):
            self._news.subscribe(RENAMES)
            while message := self._news.get_message(timeout=CONFIRMATION_SECONDS):
                if message["type"] == "subscribe":
                    self._expires = time.monotonic() + LEASE_SECONDS
                    return
        self._news.reset()
