"""Pilots that speak the real protocol to a real server, but run nothing."""

import asyncio
import json
import secrets
import ssl

import aiohttp

MACHINE = {"Arch": "X86_64", "OpSys": "LINUX", "HasFileTransfer": True}
USAGE = {"user_cpu": 0.0, "system_cpu": 0.0, "memory_kib": 1000, "disk_kib": 4}


class SimulatedPilot:
    def __init__(self, ticket, cpus=1, **attributes):
        self.ticket, self.credential = ticket, secrets.token_hex(16)
        self.hello = {
            "type": "hello",
            "version": 1,
            "attributes": {**MACHINE, "Machine": "simulated", **attributes},
            "expressions": {},
            "resources": {"Cpus": cpus, "Memory": cpus * 2048, "Disk": 10**9},
            "gpus": [],
            "attempts": [],
        }
        self._inbox = []

    async def __aenter__(self):
        tls = ssl.create_default_context(cadata=self.ticket["ca"])
        tls.check_hostname = False
        self.http = aiohttp.ClientSession(
            self.ticket["url"], connector=aiohttp.TCPConnector(ssl=tls)
        )
        self.headers = {"Authorization": f"Bearer {self.credential}"}
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    async def enrol(self):
        enrolment = {"secret": self.ticket["secret"], "credential": self.credential}
        async with self.http.post("/v1/pilots", json=enrolment) as response:
            return response.status

    async def connect(self, attempts=()):
        self.socket = await self.http.ws_connect("/v1/pilots/channel", headers=self.headers)
        self._inbox = []
        await self.send({**self.hello, "attempts": list(attempts)})

    async def send(self, *messages):
        await self.socket.send_str(json.dumps(messages))

    async def receive(self, kind):
        """The next message of this kind."""
        while not any(message["type"] == kind for message in self._inbox):
            self._inbox += await self.socket.receive_json(timeout=30)
        found = next(message for message in self._inbox if message["type"] == kind)
        self._inbox.remove(found)
        return found

    async def finish_everything(self):
        """End each job as soon as it comes."""
        async for frame in self.socket:
            attempts = [m["attempt"] for m in json.loads(frame.data) if m["type"] == "run"]
            if attempts:
                await self.send(*(report(a) for a in attempts for report in (started, ended)))


def started(attempt):
    return {"type": "started", "attempt": attempt, "scratch": "/scratch"}


def ended(attempt, **fields):
    return {
        "type": "ended",
        "attempt": attempt,
        "code": 0,
        "seconds": 0.1,
        "usage": USAGE,
        **fields,
    }


async def run_sites(tickets, cpus):
    """One pilot for each ticket, each at its own site, until the server goes."""

    async def site(number, ticket):
        async with SimulatedPilot(ticket, cpus, GLIDEIN_Site=f"site{number}") as pilot:
            assert await pilot.enrol() == 200
            await pilot.connect()
            await pilot.finish_everything()

    await asyncio.gather(*(site(number, ticket) for number, ticket in enumerate(tickets)))


if __name__ == "__main__":
    import sys

    asyncio.run(run_sites(json.load(sys.stdin), int(sys.argv[1])))
