"""The settings of streams groups that have an effect. `views.py` says how they are named."""
