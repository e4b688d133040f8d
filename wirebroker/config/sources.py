"""Merges settings from a file, the environment and the command line. Later sources win."""

from collections.abc import Mapping

from wirebroker.config import providers
from wirebroker.config.environment import log_notices, read_environment
from wirebroker.config.properties import read_numbered
from wirebroker.config.settings import Settings
from wirebroker.config.values import SettingError


def load_settings(
    path: str | None,
    environ: Mapping[str, str],
    overrides: Mapping[str, str],
    defaults: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """An error about one setting names the line or the variable that it came from."""
    numbered = read_numbered(path) if path else {}
    from_file = {**(defaults or {}), **{name: text for name, (text, _) in numbered.items()}}
    from_environment = read_environment(environ, {**from_file, **overrides})
    given = {**from_file, **from_environment.settings, **overrides}
    origins = {name: f"{path}, line {line}" for name, (_, line) in numbered.items()}
    origins |= {
        name: from_environment.variables.get(name, "the environment")
        for name in from_environment.settings
    }
    if origins:
        try:
            Settings(given := providers.resolve_for_broker(given, environ))
        except SettingError as error:
            if error.setting in origins and error.setting not in overrides:
                hints = providers.notices({error.setting: given[error.setting]})
                hints = [] if given.get(providers.PROVIDERS) else hints
                raise SettingError(
                    " ".join([f"{origins[error.setting]}: {error}", *hints])
                ) from None
    log_notices(from_environment)
    return given
