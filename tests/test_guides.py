"""Each guide's Python and shell blocks run in order, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDES = sorted((Path(__file__).parent.parent / "docs").glob("guide-*.md"))


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guides_code_runs_and_its_pictures_exist(guide, tmp_path, monkeypatch):
    text, names = guide.read_text("utf-8"), {"__name__": "__main__"}
    for picture in re.findall(r'(?:src="|!\[.*?\]\()([^")]+)', text):
        assert (guide.parent / picture).is_file()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(compile(code, guide.name, "exec"), names)
        else:
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True)
