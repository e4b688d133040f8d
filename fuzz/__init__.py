"""Fuzz targets for atheris. docs/develop/development.md has the commands."""
