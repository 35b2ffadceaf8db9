import os
import re
from pathlib import Path


def test_the_manuals_examples_print_what_it_says(monkeypatch, tmp_path, capsys):
    """The blocks that are marked `py` need a model or a request, and are left out."""
    manual = Path(os.environ["TEST_CHECKOUT"], "docs/sdks.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    exec(code, {})  # noqa: S102
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    printed = iter(capsys.readouterr().out.splitlines())
    assert promised
    assert [line for line in promised if line not in printed] == []
