"""The settings of consumer groups that have an effect. `views.py` says how they are named."""
