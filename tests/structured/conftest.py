import sys

import pytest
from grammar_driver import ROOT, GrammarDriver

sys.path.append(str(ROOT / "tests/text"))  # For the driver of the reply parser.


@pytest.fixture(scope="session")
def grammars():
    driver = GrammarDriver()
    yield driver
    driver.close()
