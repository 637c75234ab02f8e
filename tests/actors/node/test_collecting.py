"""Who owns the traces that the console collects from workers."""

import os
import subprocess

import pytest
from fleet import on


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write another user's state folder")
def test_what_root_collects_belongs_to_the_owner_of_the_state_folder(fleet):
    front = fleet.configure([on("b", "mixed")]).start_all()
    state = fleet.folder / "state/a"
    subprocess.run(["chown", "--recursive", "65534:65534", state], check=True)
    front.console("collect")
    collected = [state / "traces/b", *(state / "traces/b").iterdir()]
    assert len(collected) > 1
    assert {(path.stat().st_uid, path.stat().st_gid) for path in collected} == {(65534, 65534)}
