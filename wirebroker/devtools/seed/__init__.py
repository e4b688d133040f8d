"""Seeds: the topics, settings and records that a new cluster starts with."""

from wirebroker.devtools.seed.loader import apply_seed
from wirebroker.devtools.seed.seed_file import Seed, parse_create_topics, read_seed

__all__ = ["Seed", "apply_seed", "parse_create_topics", "read_seed"]
