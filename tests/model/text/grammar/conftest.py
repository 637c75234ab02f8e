import pytest
from grammar_driver import GrammarDriver


@pytest.fixture(scope="session")
def grammars():
    driver = GrammarDriver()
    yield driver
    driver.close()
