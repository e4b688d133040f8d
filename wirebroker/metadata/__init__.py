"""The metadata image, the records that change it, and a broker's cache of it."""
