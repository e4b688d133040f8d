"""What a client id says of the client."""

import re


def family_of(client_id: str) -> str:
    """Java and kafka-python give each new client the next number."""
    return re.sub(r"-[0-9]+$", "", client_id)
