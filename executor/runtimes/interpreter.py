"""The IPython shell of one context. cell.py runs this, and gives it `channel`, on which each cell arrives."""

import base64
import importlib
import json
import os
import re
import select
import signal
import site
import socket
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from types import FrameType
from typing import TYPE_CHECKING

channel: socket.socket

# This is job.MaxCellOutputs, less room for an error.
MAX_OUTPUTS = 7 << 20
MAX_ABRIDGED = 32 << 10
MAX_TABLE_CELLS = 100_000
TEXT_FORMS = {"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex", "image/svg+xml": "svg"}
BINARY_FORMS = {"image/png": "png_base64", "image/jpeg": "jpeg_base64", "application/pdf": "pdf_base64"}
JSON_FORMS = {"application/json": "json", "application/x-table": "table"}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")

if TYPE_CHECKING:
    from pandas import DataFrame


def table_of(frame: "DataFrame") -> dict[str, object]:
    head = frame.head(max(1, MAX_TABLE_CELLS // max(1, len(frame.columns))))
    split = json.loads(head.to_json(orient="split", date_format="iso", double_precision=15, default_handler=str))
    return {"columns": [str(name) for name in frame.columns], "index": split["index"], "rows": split["data"], "total_rows": len(frame)}


def abridge(text: str) -> str:
    half = MAX_ABRIDGED // 2
    return text if len(text) <= MAX_ABRIDGED else f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"


class Result:
    """Writes JSON Lines, each a part of a job.CellResult. What is displayed between cells is dropped."""

    def __init__(self) -> None:
        self.file: int | None = None
        self.room = 0

    def write(self, **part: object) -> None:
        if self.file is not None:
            os.write(self.file, json.dumps(part).encode() + b"\n")

    def display(self, forms: Mapping[str, object], main: bool) -> None:
        output: dict[str, object] = {"main": main}
        for media_type, value in forms.items():
            if media_type in TEXT_FORMS:
                output[TEXT_FORMS[media_type]] = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            elif media_type in BINARY_FORMS:
                output[BINARY_FORMS[media_type]] = base64.b64encode(value).decode() if isinstance(value, bytes) else value
            elif media_type in JSON_FORMS:
                with suppress(TypeError, ValueError, RecursionError):  # Its text form remains.
                    output[JSON_FORMS[media_type]] = json.loads(json.dumps(value, allow_nan=False))
        if (size := len(json.dumps({"outputs": [output]})) + 1) <= self.room:
            self.room -= size
            self.write(outputs=[output])
            return
        print(f"[an output of {size} bytes was cut, since a cell may display {MAX_OUTPUTS >> 20} MiB]", file=sys.stderr)
        if self.room > 16 * MAX_ABRIDGED:  # JSON takes up to 12 bytes for a character.
            self.display({"text/plain": abridge(str(output.get("text", "")))}, main)

    def fail(self, error: BaseException, trace: str) -> None:
        self.write(error={"name": type(error).__name__, "value": abridge(str(error)), "traceback": abridge(COLOUR.sub("", trace))})


class Shell:
    def __init__(self, result: Result) -> None:
        os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
        from IPython.core.displayhook import DisplayHook
        from IPython.core.displaypub import DisplayPublisher
        from IPython.core.formatters import BaseFormatter
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        traces = self.traces = list[str]()

        class Hook(DisplayHook):  # type: ignore[misc]
            def write_output_prompt(self) -> None:
                pass

            def write_format_data(self, format_dict: Mapping[str, object], md_dict: object = None) -> None:
                result.display(format_dict, main=True)

        class Publisher(DisplayPublisher):  # type: ignore[misc]
            def publish(self, data: Mapping[str, object], *_: object, **__: object) -> None:
                result.display(data, main=False)

            def clear_output(self, wait: bool = False) -> None:
                pass

        class TableFormatter(BaseFormatter):  # type: ignore[misc]
            format_type = "application/x-table"
            print_method = "_repr_table_"
            _return_type = dict

        class Headless(InteractiveShell):  # type: ignore[misc]
            def system(self, cmd: str) -> None:
                self.system_raw(cmd)
                importlib.invalidate_caches()  # It may have installed a package.

            def enable_gui(self, gui: str | None = None) -> None:
                pass

            def ask_exit(self) -> None:
                sys.exit()

            def _showtraceback(self, _: type[BaseException], __: BaseException, lines: list[str]) -> None:
                traces.append(self.InteractiveTB.stb2text(lines))

        config = Config(HistoryManager={"enabled": False})
        self.shell = Headless.instance(config=config, displayhook_class=Hook, display_pub_class=Publisher, colors="NoColor")
        self.shell.display_page = True
        formatter = self.shell.display_formatter
        tables = formatter.formatters["application/x-table"] = TableFormatter(parent=formatter)
        for module in ("pandas", "pandas.core.frame"):
            tables.for_type_by_name(module, "DataFrame", table_of)
        for kind in (dict, list):
            formatter.formatters["application/json"].for_type(kind, lambda value: value)
        # Python leaves out the folder of the user's packages if none is installed yet.
        if (installed := site.getusersitepackages()) not in sys.path:
            system = [index for index, folder in enumerate(sys.path) if folder in site.getsitepackages()]
            sys.path.insert(min(system, default=len(sys.path)), installed)
        sys.path.insert(0, "")
        sys.argv = [""]


class Interpreter:
    def __init__(self) -> None:
        self.result = Result()
        self.shell: Shell | None = None
        self.running = False
        self.pid = os.getpid()
        # Only what differs from the last job's settings is applied, so that the cells' own changes last.
        self.folder, self.variables = "", dict(os.environ)

    def interrupt(self, _: int, __: FrameType | None) -> None:
        if self.running:
            raise KeyboardInterrupt

    def apply(self, folder: str, variables: dict[str, str]) -> None:
        if folder != self.folder:
            os.chdir(folder)
        for name in self.variables.keys() - variables.keys():
            os.environ.pop(name, None)
        os.environ.update(variables.items() - self.variables.items())
        self.folder, self.variables = folder, variables

    def execute(self, code: str, job: int) -> bool:
        self.shell = self.shell or Shell(self.result)
        shell, traces = self.shell.shell, self.shell.traces
        traces.clear()
        importlib.invalidate_caches()
        self.result.write(execution_count=shell.execution_count)
        self.running = True
        try:
            if select.select([job], [], [], 0)[0]:  # It has ended, and the interrupt came too early.
                raise KeyboardInterrupt
            outcome = shell.run_cell(code, store_history=True)
        finally:
            self.running = False
        if os.getpid() != self.pid:  # The cell has forked.
            os._exit(0)
        if (error := outcome.error_before_exec or outcome.error_in_exec) is not None:
            self.result.fail(error, traces[-1] if traces else "".join(traceback.format_exception_only(error)))
        elif traces:  # Displaying a value has failed.
            print(*traces, file=sys.stderr)
        return error is None

    def run(self, files: list[int]) -> bool:
        *streams, self.result.file, code, settings, job = files
        self.result.room = MAX_OUTPUTS
        idle = [os.dup(number) for number in range(3)]
        redirect(streams)
        sys.stdin = os.fdopen(0, closefd=False)
        try:
            with open(code, encoding="utf-8-sig") as code_file, open(settings) as settings_file:
                self.apply(**json.load(settings_file))
                return self.execute(code_file.read(), job)
        except BaseException as error:
            self.result.fail(error, traceback.format_exc())
            return False
        finally:
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            redirect(idle)
            os.close(job)
            os.close(self.result.file)
            self.result.file = None


def redirect(streams: list[int]) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)


interpreter = Interpreter()
signal.signal(signal.SIGINT, interpreter.interrupt)
while request := socket.recv_fds(channel, 1, 7, socket.MSG_CMSG_CLOEXEC)[1]:  # noqa: F821
    channel.send(b"s" if interpreter.run(request) else b"f")  # noqa: F821
