"""Fuzz targets for atheris. docs/reference/limits.md has the commands."""
