"""Reading logs without a broker, or beside one. Nothing here writes."""
