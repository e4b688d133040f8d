"""One file per area. Each function marked `@story` in this package runs once for every seed.

A story takes a `Duel` and asks it things. It needs no assertions, since Kafka's reply is the
expected one, but its outcome may depend only on `duel.random` and on the replies: never on which
of two things happens first.
"""

import importlib
import pkgutil


def story(function):
    function.is_story = True
    return function


def all_stories():
    """By name, such as `fetch.limits`."""
    found = {}
    for file in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{file.name}")
        for name, value in vars(module).items():
            if getattr(value, "is_story", False):
                found[f"{file.name}.{name}"] = value
    return found
