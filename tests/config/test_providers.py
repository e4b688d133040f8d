"""Placeholders that config.providers fills in."""

import os

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from compat_tests.harness.brokers import Wirebroker, free_ports
from compat_tests.harness.security import PLAIN_MODULE
from wirebroker.config.per_broker import settings_of_brokers
from wirebroker.config.settings import SettingError, Settings
from wirebroker.config.sources import load_settings
from wirebroker.config.supported import refuse_unknown

PACKAGE = "org.apache.kafka.common.config.provider"
PROVIDERS = {
    "config.providers": "env, file,dir,vault",
    "config.providers.env.class": f"{PACKAGE}.EnvVarConfigProvider",
    "config.providers.file.class": f"{PACKAGE}.FileConfigProvider",
    "config.providers.dir.class": f"{PACKAGE}.DirectoryConfigProvider",
    "config.providers.vault.class": "com.example.Vault",
}
PATTERN = "config.providers.env.param.allowlist.pattern"
FILE_PATHS = "config.providers.file.param.allowed.paths"
DIRECTORY_PATHS = "config.providers.dir.param.allowed.paths"
AS_VARIABLES = {f"KAFKA_{k.upper().replace('.', '_')}": v for k, v in PROVIDERS.items()}


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """The settings that a broker starts with. @ stands for a directory of secrets."""
    for directory in ("open", "opened"):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "keys").write_text('a="é" \\\n  b\nc\\:d=e')
        (tmp_path / directory / "token").write_text("from-directory\n")
    (tmp_path / "open" / "link").symlink_to(tmp_path / "opened" / "keys")
    monkeypatch.setenv("RACK", "from-env")
    monkeypatch.setenv("NESTED", "${env:RACK}\\1")

    def settings(given):
        given = {name: text.replace("@", str(tmp_path)) for name, text in given.items()}
        (path := tmp_path / "server.properties").write_text("num.partitions=1")
        environ = {name: os.environ[name] for name in ("RACK", "NESTED")}
        return settings_of_brokers(load_settings(str(path), environ, PROVIDERS | given), 1)[0]

    return settings


@pytest.mark.parametrize(
    ("text", "allowlist", "value"),
    [
        ("${env:RACK}", {PATTERN: "RA.*"}, "from-env"),
        ("<${env:RACK}${other:RACK}${env::RACK}>", {}, "<from-env${other:RACK}from-env>"),
        ("${env:NESTED}", {}, "${env:RACK}\\1"),
        ("${file:@/open/keys:a}", {FILE_PATHS: "@/opened,@/open/keys,"}, '"é" b'),
        ("${file:@/open/link:c:d}", {}, "e"),
        ("${dir:@/open:token}", {DIRECTORY_PATHS: "@/open"}, "from-directory"),
    ],
)
def test_a_placeholder_is_filled_in_once(settings, text, allowlist, value):
    started = settings({"broker.rack": text} | allowlist)
    assert (started.static["broker.rack"], started.notices()) == (value, [])


@pytest.mark.parametrize(
    ("text", "allowlist", "complaint"),
    [
        ("${env:ABSENT}", {}, "ABSENT is not set"),
        ("${env:RACK}", {PATTERN: "RA"}, "does not match .*allowlist.pattern"),
        ("${env:RACK}", {PATTERN: "("}, "regular expression"),
        ("${env:RACK}", {PATTERN + "s": "A"}, "takes only"),
        ("${env:a:RACK}", {}, "as ..env:NAME"),
        ("${file:a}", {}, "as ..file:PATH:KEY"),
        ("${file:@/absent:a}", {}, "No such file"),
        ("${file:@/open/keys:b}", {}, "does not set b"),
        ("${file:@/opened/keys:a}", {FILE_PATHS: "@/open"}, "outside .*allowed.paths"),
        ("${file:@/open/../opened/keys:a}", {FILE_PATHS: "@/open"}, "outside"),
        ("${file:@/open/link:a}", {FILE_PATHS: "@/open"}, "outside"),
        ("${file:@/open/keys:a}", {FILE_PATHS: ","}, "outside"),
        ("${file:@/open/keys:a}", {FILE_PATHS: "."}, "absolute paths"),
        ("${dir:@/opened:token}", {DIRECTORY_PATHS: "@/open"}, "outside"),
        ("${dir:@/open:../opened/token}", {DIRECTORY_PATHS: "@/open"}, "not a path"),
        ("${vault:a:b}", {}, "Set config.providers.vault.class"),
    ],
)
def test_a_placeholder_without_a_value_stops_the_start(settings, text, allowlist, complaint):
    with pytest.raises(SettingError, match=f"^Cannot resolve .* in ssl.key.password.*{complaint}"):
        settings({"ssl.key.password": text} | allowlist)


def test_a_plug_ins_placeholder_is_left_alone(settings):
    (notice,) = settings({"com.example.secret": "${vault:a:b}"}).notices()
    assert notice.startswith("Unknown setting 'com.example.secret'")
    refuse_unknown(PROVIDERS)


def test_a_placeholder_whose_provider_is_not_listed_is_pointed_out():
    (notice,) = Settings({"delegation.token.secret.key": "${env:KEY}"}).notices()
    assert notice.startswith("delegation.token.secret.key has a placeholder")
    with pytest.raises(SettingError, match=r"config\.providers does not list"):
        load_settings(None, {"KAFKA_NUM_PARTITIONS": "${env:COUNT}"}, {})


def test_listeners_follow_advertised_ones_that_have_placeholders():
    environ = AS_VARIABLES | {"KAFKA_ADVERTISED_LISTENERS": "SSL://${env:AT}", "AT": "kafka:9"}
    given = load_settings(None, environ, {})
    assert (given["listeners"], given["advertised.listeners"]) == ("SSL://:9", "SSL://kafka:9")


@pytest.mark.slow
def test_a_provided_password_logs_in_and_is_never_shown(tmp_path):
    secret, broker = "very-secret", Wirebroker(tmp_path)
    jaas = "KAFKA_LISTENER_NAME_SASL__PLAINTEXT_PLAIN_SASL_JAAS_CONFIG"
    broker.variables = AS_VARIABLES | {
        "KAFKA_LISTENERS": f"SASL_PLAINTEXT://127.0.0.1:{free_ports(1)[0]}",
        "KAFKA_SASL_ENABLED_MECHANISMS": "PLAIN",
        jaas: f'{PLAIN_MODULE} required user_ann="${{env:KAFKA_SASL_SECRET}}";',
        "KAFKA_SASL_SECRET": secret,
        "KAFKA_NUM_PARTITIONS": "${env:COUNT}",
        "COUNT": "7",
    }
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    login |= {"sasl.username": "ann", "sasl.password": secret}
    stored = ConfigEntry(
        "max.connections.per.ip.overrides",
        "${env:KAFKA_SASL_SECRET}:1",
        incremental_operation=AlterConfigOpType.SET,
    )
    with broker:
        admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers} | login)
        change = ConfigResource("broker", "1", incremental_configs=[stored])
        with pytest.raises(KafkaException, match="only to the settings that the broker starts"):
            admin.incremental_alter_configs([change])[change].result(30)
        (described,) = admin.describe_configs([ConfigResource("broker", "1")]).values()
        entries = described.result(30)
    assert entries["num.partitions"].value == "7"
    shown = [each.value for entry in entries.values() for each in (entry, *entry.synonyms.values())]
    assert secret not in f"{shown} {broker.output()}"
