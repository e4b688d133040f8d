"""Interfaces to the machine: clock, disk, network and threads. Tests substitute fakes."""
