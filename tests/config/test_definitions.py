import pytest

from compat_tests.harness import toolchains
from tools import document_settings, generate_settings
from wirebroker.config import definitions, supported, views
from wirebroker.config.settings import Settings
from wirebroker.config.values import parse, render

VIEWS = [each for each in vars(views).values() if views.View in getattr(each, "__bases__", ())]


@pytest.mark.slow
def test_the_generated_facts_are_those_of_kafkas_jars():
    toolchains.require("javac")
    generated = generate_settings.generate(toolchains.kafka_jars())
    assert generate_settings.TARGET.read_text() == generated


def test_the_docs_list_what_the_code_does():
    page = document_settings.PAGE.read_text()
    assert page == document_settings.refreshed(page), "run python -m tools.document_settings"
    for name, _, default, _ in definitions.OUR_SETTINGS:
        assert f"| `{name}` | {f'`{default}`' if default else 'none'} |" in page


@pytest.mark.parametrize("resource", definitions.DEFINITIONS)
def test_every_default_is_valid_and_shown_as_kafka_wrote_it(resource):
    for definition in definitions.DEFINITIONS[resource].values():
        if definition.default is not None:
            assert render(parse(definition, definition.default)) == definition.default


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_filled_with_the_types_that_it_declares(view):
    filled = Settings({}).view(view)
    for attribute, declared in view.__annotations__.items():
        value = getattr(filled, attribute)
        assert isinstance(value, getattr(declared, "__origin__", declared)), attribute


def test_whatever_is_in_effect_is_a_setting():
    assert definitions.BROKER.keys() >= supported.BROKER_IN_EFFECT
    assert definitions.TOPIC.keys() >= supported.TOPIC_IN_EFFECT
