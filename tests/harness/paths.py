"""Where the sources, the fixtures and the built programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
BUILD = ROOT / (os.environ.get("BATON_BUILD") or "build")
BATON = BUILD / "baton"
