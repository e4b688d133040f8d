"""One module or package for each schema type. Each is imported when it is first used."""
