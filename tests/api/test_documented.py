"""The docs say what the handlers serve."""

from tools.document_apis import PAGE, refreshed


def test_the_table_of_apis_has_not_drifted():
    page = PAGE.read_text()
    assert "| 0 | Produce | 0-13 |" in page
    assert refreshed(page) == page, "run python -m tools.document_apis"
