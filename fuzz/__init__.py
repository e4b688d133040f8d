"""Fuzz targets for atheris. docs/limits.md has the commands."""
