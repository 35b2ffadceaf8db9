"""Gives a task to a deepagents agent whose file tools and shell are inside a Sandtrail workspace.

    pip install './sdk/python[deepagents]'
    python examples/agents/deepagents_agent.py PROVIDER:MODEL 'Write fib.py, and run it to print the 30th Fibonacci number.'

It needs `worker dev`, or SANDTRAIL_API_URL and SANDTRAIL_API_KEY, and the key of the model's provider. That key stays in
this process, and the workspace has no network.
"""

import argparse
import uuid

import sandtrail
from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel
from sandtrail.deepagents import SandtrailBackend


def solve(model: str | BaseChatModel, task: str, name: str) -> str:
    """Returns the agent's answer. The workspace is then closed, and its commands stay on the record under the label `agent`."""
    with sandtrail.Client() as client, client.create_workspace(name, runtime="python", labels={"agent": name}) as workspace:
        agent = create_deep_agent(
            model=model,
            backend=SandtrailBackend(workspace, contract="deepagents"),
            system_prompt="You work in /sandbox, on a machine that has Python and no network. Check your work by running it.",
        )
        state = agent.invoke({"messages": [{"role": "user", "content": task}]})
        return str(state["messages"][-1].text)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a deepagents agent in a Sandtrail workspace.")
    parser.add_argument("model", help="a model as LangChain names it, PROVIDER:MODEL")
    parser.add_argument("task", help="what the agent should do")
    arguments = parser.parse_args()
    name = f"agent-{uuid.uuid4().hex[:8]}"
    print(solve(arguments.model, arguments.task, name))
    print(f"\nTo see what it ran: audit list --label agent={name}")


if __name__ == "__main__":
    main()
