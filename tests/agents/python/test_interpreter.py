import base64

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox


@pytest.fixture(scope="module")
def notebook():
    with Sandbox.create(timeout=1800, envs={"SHARED": "by all"}) as shared:
        yield shared


def test_variables_last_and_output_is_streamed(notebook):
    seen = []
    first = notebook.run_code("import os, sys; x = 20; print('é' * 100_000); print('warning', file=sys.stderr)", on_stdout=seen.append)
    assert ("".join(message.line for message in seen), "".join(first.logs.stderr), first.results) == ("é" * 100_000 + "\n", "warning\n", [])
    second = notebook.run_code("f'{x + 1} {os.getcwd()} {os.environ[\"SHARED\"]} {os.environ[\"OWN\"]}'", envs={"OWN": "once"})
    assert (second.text, second.execution_count) == ("21 /home/user by all once", first.execution_count + 1)
    assert notebook.run_code("{'own': os.environ.get('OWN')}").results[0].json == {"own": None}


def test_errors_tables_and_plots(notebook):
    error = notebook.run_code("def divide():\n    return 1 / 0\ndivide()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero") and "return 1 / 0" in error.traceback
    plot, table = notebook.run_code(
        "import pandas, matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show()\npandas.DataFrame({'b': [1.5, None], 'a': ['x', 'y']})"
    ).results
    assert base64.b64decode(plot.png).startswith(b"\x89PNG") and not plot.is_main_result
    assert list(table.data.items()) == [("b", [1.5, None]), ("a", ["x", "y"])] and "<table" in table.html and table.is_main_result


def test_a_time_out_interrupts_the_cell(notebook):
    notebook.run_code("import time; kept = 1")
    with pytest.raises(TimeoutException):
        notebook.run_code("time.sleep(1000)", timeout=1)
    assert notebook.run_code("kept").text == "1"


def test_contexts(notebook):
    with pytest.raises(SandboxException, match="/home/user/absent does not exist"):
        notebook.create_code_context(cwd="absent")
    context = notebook.create_code_context(cwd="/tmp")
    assert [found.id for found in notebook.list_code_contexts()] == ["default", context.id]
    assert notebook.run_code("import os; only_here = os.getcwd(); only_here", context=context).text == "/tmp"
    assert notebook.run_code("only_here").error.name == "NameError"
    notebook.restart_code_context(context)
    assert notebook.run_code("only_here", context=context).error.name == "NameError"
    notebook.remove_code_context(context)
    with pytest.raises(NotFoundException):
        notebook.run_code("1", context=context)


def test_refusals(notebook, create):
    with pytest.raises(SandboxException, match='language \\\\?"r'):
        notebook.run_code("1", language="r")
    with pytest.raises(SandboxException, match="cells in the template base"):
        create("base", kind=Sandbox).run_code("1")


def test_what_is_installed_can_be_used_at_once(notebook):
    notebook.run_code("""import site
!mkdir -p {site.USER_SITE} ~/.local/bin; echo 'name = "late"' > {site.USER_SITE}/late.py; ln -s /bin/echo ~/.local/bin/say
import late""")
    assert notebook.run_code("late.name").text == "late"
    assert notebook.commands.run("say $PATH", envs={"PATH": "/own:/usr/bin"}).stdout == "/home/user/.local/bin:/own:/usr/bin\n"
