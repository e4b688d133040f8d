"""The metadata cache: a broker's copy of the cluster metadata."""

from wirebroker.host.signal import Signal
from wirebroker.metadata.image import MetadataImage


class MetadataCache:
    """The latest image that registers this incarnation of the broker.

    `ControllerChannel` keeps it current.
    """

    def __init__(self, node_id: int) -> None:
        self.node_id = node_id
        self.broker_epoch = -1  # Until the first image arrives.
        self.image = MetadataImage()
        self.changed = Signal()

    @property
    def has_image(self) -> bool:
        return self.broker_epoch >= 0

    def publish(self, image: MetadataImage) -> None:
        self.image, self.broker_epoch = image, image.nodes[self.node_id].epoch
        self.changed.fire()
