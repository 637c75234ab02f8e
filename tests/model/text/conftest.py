from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from text_driver import TextDriver

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def text_driver():
    driver = TextDriver()
    yield driver
    driver.close()


@pytest.fixture(scope="session")
def smollm2_text_folder():
    for name in ("tokenizer.json", "tokenizer_config.json"):
        cached = try_to_load_from_cache(SMOLLM2, name)
        path = cached if isinstance(cached, str) else hf_hub_download(SMOLLM2, name)
    return Path(path).parent
