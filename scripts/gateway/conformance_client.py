"""What the conformance suite runs as its client: our gateway, with a person who signs in when it asks.

Arguments: the folder of our programs, and the scenario's URL.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from stdio_client import Client, Json

#: A person gives up after this many sign-ins.
MAX_SIGN_INS = 3


def entry(url: str, context: Json) -> str:
    oauth: Json = {key: context[key] for key in ("client_id", "client_secret") if key in context}
    # The suite only compares this address; nobody fetches it.
    oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    # Several scenarios' servers answer whatever they are sent, so the era is pinned as the suite asks.
    version = os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION", "auto")
    return "\n".join(
        [
            f"[[servers]]\nname = 's'\nurl = {json.dumps(url)}\nprotocol = '{version}'",
            "relay = ['resources', 'prompts']",
            *(f"oauth.{key} = {json.dumps(value)}" for key, value in oauth.items()),
            "[policy]\nfile = 'policy.cedar'\n",
        ]
    )


class Person:
    def __init__(self, programs: Path, home: Path, entry: str) -> None:
        self.programs, self.entry, self.config = programs, entry, home / "intentplane.toml"
        self.environment = {"HOME": str(home), "INTENTPLANE_CONFIG": str(self.config)}
        self.config.write_text(entry)
        (home / "policy.cedar").touch()

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        command = [str(self.programs / "intentplane"), *arguments]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=self.environment, stdout=pipe, stderr=pipe, text=True)

    def sign_in(self) -> bool:
        """Whether a sign-in was saved."""
        login = self.start("login", "s", "--no-browser")
        assert login.stderr
        said = ""
        for line in login.stderr:
            said += line
            if line.startswith(("http://localhost:", "http://127.0.0.1:")):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(line.strip()).close()
        print(said, file=sys.stderr)
        return login.wait() == 0 or "is saved" in said

    def work(self, calls: list[Json]) -> str:
        """Uses all that the server offers, and gives all that came back."""
        listing = self.start("tools", "list", "--json").communicate()[0]
        server = json.loads(listing)["servers"][0]
        if server["error"]:
            return str(server["error"])
        names = [tool["name"] for tool in server["tools"]]
        passthrough = json.dumps([f"s.{name}" for name in names])
        self.config.write_text(f"{self.entry}[defaults]\npassthrough = {passthrough}\n")
        calls = calls or [{"name": name, "arguments": {"a": 2, "b": 3}} for name in names]
        with Client([self.programs / "intentplane-mcp"], self.environment) as client:
            if "json_schema_echo" in names:
                tools = {tool["name"]: tool for tool in client.request("tools/list", {})["result"]["tools"]}
                schema = tools["json_schema_2020_12_tool"]["inputSchema"]
                calls = [{"name": "json_schema_echo", "arguments": {"schema": schema}}]
            responses = [client.request("tools/call", call) for call in calls]
            for resource in client.request("resources/list", {})["result"]["resources"]:
                responses.append(client.request("resources/read", {"uri": resource["uri"]}))
            for prompt in client.request("prompts/list", {})["result"]["prompts"]:
                responses.append(client.request("prompts/get", {"name": prompt["name"]}))
        return json.dumps(responses)


def main() -> int:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as home:
        person = Person(Path(sys.argv[1]), Path(home), entry(sys.argv[2], context))
        for sign_ins in range(MAX_SIGN_INS + 1):
            outcome = person.work(context.get("toolCalls", []))
            print(outcome, file=sys.stderr)
            if "intentplane login" not in outcome:
                return int("is not available" in outcome or not outcome.startswith("["))
            if sign_ins == MAX_SIGN_INS or not person.sign_in():
                break
    return 1


if __name__ == "__main__":
    sys.exit(main())
