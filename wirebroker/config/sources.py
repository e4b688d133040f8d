"""Settings from a file, the environment and the command line, each over the one before."""

from collections.abc import Mapping

from wirebroker.config import providers
from wirebroker.config.environment import announce, read_environment
from wirebroker.config.properties import read_numbered
from wirebroker.config.settings import Settings
from wirebroker.config.values import SettingError


def gather_settings(
    path: str | None,
    environ: Mapping[str, str],
    above: Mapping[str, str],
    below: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """A complaint about one setting names the line or the variable that gave it."""
    numbered = read_numbered(path) if path else {}
    from_file = {**(below or {}), **{name: text for name, (text, _) in numbered.items()}}
    reading = read_environment(environ, {**from_file, **above})
    given = {**from_file, **reading.settings, **above}
    places = {name: f"{path}, line {line}" for name, (_, line) in numbered.items()}
    places |= {name: reading.variables.get(name, "the environment") for name in reading.settings}
    if places:
        try:
            Settings(given := providers.resolve_for_broker(given, environ))
        except SettingError as error:
            if error.setting in places and error.setting not in above:
                hints = providers.notices({error.setting: given[error.setting]})
                hints = [] if given.get(providers.PROVIDERS) else hints
                raise SettingError(
                    " ".join([f"{places[error.setting]}: {error}", *hints])
                ) from None
    announce(reading)
    return given
