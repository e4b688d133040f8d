"""The settings of share groups that have an effect. `views.py` says how they are named."""
