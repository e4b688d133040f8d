"""What a decision of the controller is given, and what it leaves behind."""

from random import Random

from wirebroker.cluster.image import Change, Image


class Draft:
    """A decision reads `image` and adds to `changes`. Nothing is real until they are committed."""

    def __init__(self, image: Image, random: Random) -> None:
        self.image = image
        self.random = random
        self.changes: list[Change] = []
