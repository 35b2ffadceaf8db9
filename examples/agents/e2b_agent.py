"""Lets a model answer a question by running cells in E2B's code interpreter, which Sandtrail serves.

    pip install e2b-code-interpreter openai
    python examples/agents/e2b_agent.py MODEL 'What is the standard deviation of the first 100 primes?'

Nothing here is particular to Sandtrail. docs/e2b.md has the three variables that point the SDK at it.
"""

import json
import sys

from e2b_code_interpreter import Sandbox
from openai import OpenAI
from openai.types.responses import FunctionToolParam, ResponseInputParam

MAX_TURNS = 20
RUN_PYTHON: FunctionToolParam = {
    "type": "function",
    "name": "run_python",
    "description": "Run a cell of Python. Its variables are kept for the next one.",
    "parameters": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"], "additionalProperties": False},
    "strict": True,
}


def run_cell(sandbox: Sandbox, code: str) -> str:
    execution = sandbox.run_code(code)
    return "".join([*execution.logs.stdout, execution.error.traceback if execution.error else execution.text or ""])


def answer(model: str, question: str) -> str:
    client = OpenAI()
    with Sandbox.create(metadata={"agent": "analyst"}, allow_internet_access=False) as sandbox:
        response = client.responses.create(model=model, tools=[RUN_PYTHON], input=question)
        for _ in range(MAX_TURNS):
            outputs: ResponseInputParam = [
                {"type": "function_call_output", "call_id": item.call_id, "output": run_cell(sandbox, json.loads(item.arguments)["code"])}
                for item in response.output
                if item.type == "function_call"
            ]
            if not outputs:
                return response.output_text
            response = client.responses.create(model=model, tools=[RUN_PYTHON], input=outputs, previous_response_id=response.id)
    sys.exit(f"the model gave no answer in {MAX_TURNS} turns")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(answer(sys.argv[1], sys.argv[2]))
