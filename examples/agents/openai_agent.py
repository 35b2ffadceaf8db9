"""Gives a task to a sandbox agent of the OpenAI Agents SDK, whose E2B provider Sandtrail serves.

    pip install 'openai-agents[e2b]'
    python examples/agents/openai_agent.py MODEL 'Add up the numbers in numbers.txt.'

Nothing here is particular to Sandtrail. docs/e2b.md has the variables that point the provider at it.
"""

import asyncio
import sys

from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File


async def solve(model: str, task: str) -> str:
    agent = SandboxAgent[None](
        name="assistant",
        model=model,
        instructions="Use the shell, and check your work by running it.",
        default_manifest=Manifest(entries={"numbers.txt": File(content=b"12\n30\n")}),
        capabilities=[Shell()],
    )
    options = E2BSandboxClientOptions(sandbox_type="e2b", metadata={"agent": "assistant"}, allow_internet_access=False)
    result = await Runner.run(agent, task, run_config=RunConfig(sandbox=SandboxRunConfig(client=E2BSandboxClient(), options=options)))
    return str(result.final_output)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(asyncio.run(solve(sys.argv[1], sys.argv[2])))
