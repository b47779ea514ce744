"""A private PostgreSQL server in a temporary folder, on a free loopback port."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def programs() -> Path:
    """The folder of the server's programs. Installs Debian's package if there is none."""
    if found := _installed():
        return found
    install("postgresql")
    if found := _installed():
        return found
    raise SystemExit("PostgreSQL's initdb is not on the PATH")


def install(package: str) -> None:
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", package], check=True)


def _installed() -> Path | None:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Server:
    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        self.programs, self.folder, self.data = programs(), folder, folder / "data"
        self.port, password = free_port(), secrets.token_hex(16)
        self.url = f"postgres://intentplane:{password}@127.0.0.1:{self.port}/postgres"
        # The server refuses to run as root.
        self.user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        (folder / "password").write_text(password)
        self.own(folder, folder / "password")
        self._run(
            "initdb",
            "-U",
            "intentplane",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-N",
            "--locale=C",
            "-EUTF8",
        )
        place = {"port": str(self.port), "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        self.configure({**place, **settings})
        self.certificate = self._certify()

    def own(self, *paths: Path) -> None:
        if self.user:
            for path in paths:
                os.chown(path, self.user.pw_uid, self.user.pw_gid)

    def configure(self, settings: Mapping[str, str]) -> None:
        """Takes effect at the next start."""
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def _certify(self) -> Path:
        """Gives the server a certificate for 127.0.0.1, for the clients that ask for TLS."""
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        names = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        files = "-keyout server.key -out server.crt"
        subprocess.run(f"{make} {names} {files}".split(), cwd=self.data, capture_output=True, check=True)
        self.own(self.data / "server.key", self.data / "server.crt")
        self.configure({"ssl": "on"})
        return self.data / "server.crt"

    def start(self) -> None:
        self._run("pg_ctl", "start", "-l", "log")

    def pid(self) -> int:
        return int((self.data / "postmaster.pid").read_text().split()[0])

    def is_running(self) -> bool:
        return self._run("pg_ctl", "status", check=False)

    def crash(self) -> None:
        """Ends every server process at once, with no checkpoint: the next start is a recovery."""
        if (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-m", "immediate", check=False)

    def query(self, sql: str, schema: str = "public") -> str:
        command = [str(self.programs / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.url]
        script = f"SET search_path = {schema}; {sql}"
        return subprocess.run(command, input=script, check=True, stdout=subprocess.PIPE, text=True).stdout

    def _run(self, program: str, *arguments: str, check: bool = True) -> bool:
        done = subprocess.run(
            [self.programs / program, "-D", self.data, *arguments],
            cwd=self.folder,
            env={"PATH": os.defpath},
            user=self.user and self.user.pw_uid,
            group=self.user and self.user.pw_gid,
            extra_groups=[] if self.user else None,
            capture_output=True,
            text=True,
            check=False,
        )
        if check and done.returncode:
            log = self.folder / "log"
            raise RuntimeError(f"{program}: {done.stderr}{log.read_text()[-2000:] if log.exists() else ''}")
        return done.returncode == 0


@contextmanager
def running(settings: Mapping[str, str] | None = None, parent: Path | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="postgres-", dir=parent) as folder:
        server = Server(Path(folder), settings or {})
        try:
            server.start()
            yield server
        finally:
            server.crash()
