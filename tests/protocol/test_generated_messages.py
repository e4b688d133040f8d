import pytest

from compat_tests.harness.toolchains import kafka_jars
from tools.generate_messages import TARGET, generate


@pytest.mark.slow
def test_the_message_classes_have_not_drifted_from_kafkas_definitions():
    present = {path.name: path.read_text() for path in TARGET.glob("*.py")}
    del present["__init__.py"]
    assert present == generate(kafka_jars())
