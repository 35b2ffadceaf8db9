import os
import re
import runpy
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

solve = runpy.run_path(str(Path(os.environ["TEST_CHECKOUT"], "examples/agents/deepagents_agent.py")))["solve"]


class ScriptedModel(BaseChatModel):
    """Takes its turns from a generator, which is sent each tool's answer. It yields tool calls, and then the reply."""

    script: object

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        turn = self.script.send(messages[-1].text if messages[-1].type == "tool" else None)
        if isinstance(turn, str):
            message = AIMessage(turn)
        else:
            message = AIMessage("", tool_calls=[{"id": f"call-{len(messages)}", "name": turn[0], "args": turn[1]}])
        return ChatResult(generations=[ChatGeneration(message=message)])


def test_the_agent_writes_runs_and_mends_a_program(client, name):
    def script():
        yield "write_file", {"file_path": "/sandbox/answer.py", "content": "print(6 * seven)\n"}
        assert "NameError" in (yield "execute", {"command": "python3 answer.py"})
        yield "edit_file", {"file_path": "/sandbox/answer.py", "old_string": "seven", "new_string": "7"}
        answer = yield "execute", {"command": "python3 answer.py"}

        # This output is short enough for the backend, and too long for deepagents, which saves it in a folder of its own.
        long = yield "execute", {"command": "seq 50000"}
        assert len(long) < 20000
        path = re.search(r"/sandbox/\S+", long)[0]
        assert "25001" in (yield "read_file", {"file_path": path, "offset": 25000, "limit": 1})
        yield f"It printed {answer.split()[0]}."

    assert solve(ScriptedModel(script=script()), "Print 6 * 7.", name) == "It printed 42."
    assert name not in [info.name for info in client.workspaces()]
    assert [job.exit_code for job in client.jobs(labels={"agent": name}, statuses=["failed"])] == [1]
