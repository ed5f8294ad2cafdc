from tests.support.browser import browser, open_report  # noqa: F401
