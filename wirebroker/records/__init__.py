"""The v2 record batch: its header, its compression and the checks that a produced one passes."""
