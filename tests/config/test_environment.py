"""Variables as Kafka's images take them, and those of other programs in the same shell."""

import logging

import pytest

from wirebroker.config.environment import read_environment, settings_from_environment
from wirebroker.config.settings import SettingError, Settings
from wirebroker.config.sources import load_settings
from wirebroker.security.sasl.jaas import read_options

PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"
SASL = {"KAFKA_LISTENERS": "SASL_PLAINTEXT://localhost:0"}
TLS = {"KAFKA_LISTENERS": "SSL://localhost:0"}
WITH_ZOOKEEPER = {"KAFKA_ZOOKEEPER_CONNECT": "localhost:1"}
OF_OTHERS = {
    "CLUSTER_ID": "a cluster of something else",
    "KAFKA_BOOTSTRAP_SERVERS": "localhost:9092",
    "KAFKA_BROKERS": "localhost:9092",
    "KAFKA_CREATE_TOPICS": "orders:1:1",
    "KAFKA_HEADLESS_PORT": "tcp://10.0.0.2:9092",
    "KAFKA_HEAP_OPTS": "-Xmx1g",
    "KAFKA_HOME": "/opt/kafka",
    "KAFKA_JMX_PORT": "9101",
    "KAFKA_OPTS": "-Djava.security.auth.login.config=/absent/client.conf",
    "KAFKA_PORT": "tcp://10.0.0.1:9092",
    "KAFKA_PORT_9092_TCP_ADDR": "10.0.0.1",
    "KAFKA_REST_LISTENERS": "http://0.0.0.0:8082",
    "KAFKA_SASL_MECHANISM": "PLAIN",
    "KAFKA_SASL_PASSWORD": "hunter2",
    "KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
    "KAFKA_SERVICE_HOST": "10.0.0.1",
    "KAFKA_SSL_CAFILE": "/absent/ca.pem",
    "KAFKA_SSL_KEY_LOCATION": "/absent/key.pem",
    "KAFKA_SSL_VERIFY": "false",
    "KAFKA_TLS_ENABLED": "true",
}


def checked(environ):
    return Settings(load_settings(None, environ, {}))


@pytest.mark.parametrize(
    ("variable", "name"),
    [
        ("KAFKA_NUM_PARTITIONS", "num.partitions"),
        ("KAFKA_CFG_NUM_PARTITIONS", "num.partitions"),
        ("KAFKA_MAX_MESSAGE_BYTES", "message.max.bytes"),
        ("KAFKA_KRAFT_CLUSTER_ID", "cluster.id"),
        ("KAFKA_LISTENER_NAME_A__B_SSL_KEY_PASSWORD", "listener.name.a_b.ssl.key.password"),
        ("KAFKA_CFG_LISTENER_NAME_A_B_SSL_KEY_PASSWORD", "listener.name.a_b.ssl.key.password"),
        *(
            (
                f"KAFKA_LISTENER_NAME_C_{mechanism}_SASL_JAAS_CONFIG",
                "listener.name.c.scram-sha-256.sasl.jaas.config",
            )
            for mechanism in ("SCRAM___SHA___256", "SCRAM-SHA-256", "SCRAM_SHA_256")
        ),
    ],
)
def test_a_variable_names_a_setting(variable, name):
    beside = {"listeners": "A_B://:1,C://:2"}
    assert settings_from_environment({variable: "7"}, beside) == {name: "7"}


@pytest.mark.parametrize("raw", ["é a", '"é a"', "'é a'", " é a\r", '"é a"\r', "\\u00e9 \\\n  a"])
def test_a_value_is_the_same_however_it_was_quoted(raw):
    assert settings_from_environment({"KAFKA_BROKER_RACK": raw}) == {"broker.rack": "é a"}


def test_a_path_keeps_its_backslashes_and_a_password_its_quotes():
    environ = {"KAFKA_LOG_DIRS": '"C:\\users\\new"', "KAFKA_SSL_KEY_PASSWORD": '"a"'}
    assert list(settings_from_environment(environ).values()) == ["C:\\users\\new", '"a"']


def test_an_empty_variable_counts_only_where_empty_is_a_value():
    environ = {"KAFKA_NUM_PARTITIONS": "", "KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM": ""}
    assert settings_from_environment(environ) == {"ssl.endpoint.identification.algorithm": ""}


def test_listeners_follow_the_advertised_ones_unless_they_are_given():
    environ = {"KAFKA_ADVERTISED_LISTENERS": "A://kafka:29092,B://[::1]:9092"}
    assert settings_from_environment(environ)["listeners"] == "A://:29092,B://:9092"
    assert "listeners" not in settings_from_environment(environ, {"listeners": "A://:1,B://:2"})


def test_a_trailing_comma_adds_no_listener():
    environ = {"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://kafka:9092,", "KAFKA_SSL_VERIFY": "no"}
    settings = checked(environ)
    assert (settings.static["listeners"], settings.notices()) == (("PLAINTEXT://:9092",), [])


def test_the_variables_of_other_programs_do_no_harm_and_no_value_is_logged(caplog):
    caplog.set_level(logging.INFO)
    assert settings_from_environment(OF_OTHERS) == {}
    of_the_jvm, rest = caplog.messages
    assert of_the_jvm.endswith("JVM, so ignored: KAFKA_HEAP_OPTS, KAFKA_JMX_PORT, KAFKA_OPTS.")
    assert "KAFKA_SASL_PASSWORD" in rest
    assert not any(word in rest for word in ("hunter2", "HOME", "CREATE_TOPICS", "_PORT"))


def test_a_clients_variables_do_not_stop_a_secured_broker():
    assert settings_from_environment(TLS | {"KAFKA_SASL_MECHANISM": "PLAIN"}).keys() == {
        "listeners"
    }


@pytest.mark.parametrize("variable", ["KAFKA_NUM_PARTITONS", "KAFKA_CFG_NUM_PARTITION"])
def test_a_mistyped_variable_gets_a_suggestion(variable):
    (notice,) = checked({variable: "3"}).notices()
    assert notice.endswith("Did you mean num.partitions?")


@pytest.mark.parametrize(
    ("environ", "complaint"),
    [
        ({"KAFKA_NUM_PARTITIONS": "many"}, "^KAFKA_NUM_PARTITIONS: Invalid value 'many'"),
        ({"KAFKA_BROKER_RACK": "\\users"}, "KAFKA_BROKER_RACK.*backslash"),
        ({"KAFKA_BROKER_RACK": "Z\udcfcrich"}, "KAFKA_BROKER_RACK is not UTF-8"),
        ({"KAFKA_NODE_ID": "1", "KAFKA_CFG_NODE_ID": "2"}, "are synonyms but differ"),
        ({"KAFKA_NODE_ID_COMMAND": "echo 1"}, "runs no command"),
        ({"KAFKA_LISTENERS": "A://_{HOSTNAME_COMMAND}:1"}, "HOSTNAME_COMMAND.*runs no command"),
        (
            {"KAFKA_CONTROLLER_QUORUM_VOTERS": "1@a:1,2@b:1"},
            "2 controllers.*docs/operate/cluster.md",
        ),
        ({"KAFKA_CFG_CONTROLLER_QUORUM_BOOTSTRAP_SERVERS": "a:1,b:1"}, "docs/operate/cluster.md"),
        (
            {"KAFKA_INITIAL_CONTROLLERS": "1@a:1:x,2@b:1:y"},
            "^KAFKA_INITIAL.*docs/operate/cluster.md",
        ),
        ({"KAFKA_PROCESS_ROLES": "broker"}, "broker alone.*docs/operate/cluster.md"),
        ({"KAFKA_PROCESS_ROLES": "controller"}, "controller alone.*docs/operate/cluster.md"),
        ({"KAFKA_AUTHORISER_CLASS_NAME": "x"}, "Did you mean authorizer.class.name"),
        (TLS | {"KAFKA_SSL_CLIENT_AUHT": "required"}, "^KAFKA_SSL_CLIENT_AUHT.*ssl.client.auth"),
        (TLS | {"KAFKA_SSL_KEY_CREDENTIALS": "absent"}, "^KAFKA_SSL_KEY_CREDENTIALS.*absent"),
        (SASL | {"KAFKA_OPTS": OF_OTHERS["KAFKA_OPTS"]}, "^KAFKA_OPTS.*/absent/client.conf"),
        (SASL | {"KAFKA_CLIENT_USERS": "a,b", "KAFKA_CLIENT_PASSWORDS": "c"}, "one for each"),
        (
            SASL
            | {"KAFKA_CLIENT_USERS": "a", "KAFKA_CLIENT_PASSWORDS": "b"}
            | {"KAFKA_CFG_SASL_ENABLED_MECHANISMS": "SCRAM-SHA-256"},
            "only PLAIN users",
        ),
        (WITH_ZOOKEEPER | {"KAFKA_ZOOKEEPER_PROTOCOL": "SASL"}, "without TLS, SASL"),
        (WITH_ZOOKEEPER | {"KAFKA_ZOOKEEPER_SET_ACL": "true"}, "without TLS, SASL"),
        (WITH_ZOOKEEPER | {"KAFKA_ZOOKEEPER_SSL_CLIENT_ENABLE": "true"}, "without TLS, SASL"),
    ],
)
def test_what_cannot_be_honoured_stops_the_start(environ, complaint):
    with pytest.raises(SettingError, match=complaint):
        checked(environ)


def test_the_file_is_under_the_environment_and_that_under_the_command_line(tmp_path):
    path = tmp_path / "server.properties"
    path.write_text("num.partitions=bad\nbroker.rack=file\nnode.id=4\n")
    environ = {"KAFKA_NUM_PARTITIONS": "2", "KAFKA_BROKER_RACK": "environment"}
    assert load_settings(str(path), environ, {"broker.rack": "flag"}) == {
        "num.partitions": "2",
        "broker.rack": "flag",
        "node.id": "4",
    }
    with pytest.raises(SettingError, match=r"^Invalid value 'worse'"):
        Settings(load_settings(str(path), environ, {"num.partitions": "worse"}))


def test_a_jaas_file_gives_each_listener_its_logins(tmp_path):
    path = tmp_path / "jaas.conf"
    path.write_text(
        f'// Not this: KafkaServer {{\nKafkaServer {{ {PLAIN} required\n user_a="b;}} //"; }};\n'
        f"inner.KafkaServer {{ {SCRAM} required /* none */; }};\nClient {{ x required; }};"
    )
    environ = {
        "KAFKA_LISTENERS": "INNER://:1,OUTER://:2",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "INNER:SASL_PLAINTEXT,OUTER:SASL_PLAINTEXT",
        "KAFKA_OPTS": f"-Xmx1g -Djava.security.auth.login.config={path}",
    }
    found = settings_from_environment(environ)
    entry = found["listener.name.outer.plain.sasl.jaas.config"]
    assert read_options("", entry, PLAIN) == {"user_a": "b;} //"}
    assert found["listener.name.inner.scram-sha-512.sasl.jaas.config"] == f"{SCRAM} required;"
    assert "listener.name.inner.plain.sasl.jaas.config" not in found
    assert (
        "its Client section is ignored"
        in read_environment(environ | WITH_ZOOKEEPER, {}).notices[-1]
    )
    path.write_text(f'KafkaServer {{\n{PLAIN} required user_a="b"\n}};')
    with pytest.raises(SettingError, match=r"jaas\.conf, line 3"):
        settings_from_environment(environ)
