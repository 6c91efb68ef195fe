"""Which queries are over so soon that handing them to a thread would double their cost."""

from app.kinds.queries import Options

# The longest that a query may hold up the event loop: about what three requests take to parse.
BRIEF_SECONDS = 0.001


class Pace:
    """For each of a model's queries, the options and the largest photo with which it has proved brief."""

    def __init__(self) -> None:
        self._proved: dict[str, tuple[Options, int]] = {}

    def is_brief(self, query: str, options: Options, pixels: int) -> bool:
        proved = self._proved.get(query)
        return proved is not None and pixels <= proved[1] and (options is proved[0] or options == proved[0])

    def note(self, query: str, options: Options, pixels: int, seconds: float) -> None:
        if self.is_brief(query, options, pixels):
            if seconds > BRIEF_SECONDS:
                self._proved.pop(query, None)
        elif seconds <= BRIEF_SECONDS:
            self._proved[query] = options, pixels
