"""Receives notices on loopback, and appends each to `received.jsonl` in a folder.

Webhooks are checked by the Standard Webhooks library. Mail is taken by aiosmtpd, only over TLS and with a password.
A file named `PATH.down` in the folder makes that path answer 503, and `PATH.hang` makes it never answer.
`PATH.ID.poison` makes it answer 400 to the notice with that id.
Prints the mail servers' ports as JSON, and then `READY:{port}`.
"""

import argparse
import asyncio
import email.policy
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

WRITING = threading.Lock()


def keep(folder: Path, entry: dict[str, object]) -> None:
    with WRITING, (folder / "received.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")


def web_server(folder: Path, secret: str) -> ThreadingHTTPServer:
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            name = self.path.strip("/")
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (folder / f"{name}.hang").exists():
                keep(folder, {"to": name, "status": 0})
                threading.Event().wait()
            status = self.judge(name, body)
            keep(folder, {"to": name, "status": status, "id": self.headers["webhook-id"], "body": json.loads(body)})
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def judge(self, name: str, body: bytes) -> int:
            if (folder / f"{name}.down").exists():
                return 503
            if (folder / f"{name}.{self.headers['webhook-id']}.poison").exists():
                return 400
            if name == "v2/enqueue":
                return 202
            try:
                Webhook(secret).verify(body, dict(self.headers))
            except WebhookVerificationError:
                return 401
            return 200

    return ThreadingHTTPServer(("127.0.0.1", 0), Receiver)


class Mailbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    async def handle_DATA(self, _server: SMTP, _session: Session, envelope: Envelope) -> str:  # noqa: N802
        message = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        mail = {"recipients": envelope.rcpt_tos, "subject": message["Subject"], "text": message.get_content()}
        keep(self.folder, {"to": "mail", "status": 250, "id": message["Message-ID"], "body": mail})
        return "250 OK"


async def serve(folder: Path, secret: str) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "mail.pem")

    def sign_in(_server: SMTP, _session: Session, _envelope: Envelope, _mechanism: str, given: object) -> AuthResult:
        return AuthResult(success=given == LoginPassword(b"decigate", secret.encode()), handled=False)

    def with_starttls() -> SMTP:
        return SMTP(
            Mailbox(folder),
            hostname="localhost",
            tls_context=tls,
            require_starttls=True,
            auth_required=True,
            authenticator=sign_in,
        )

    def without_starttls() -> SMTP:
        return SMTP(Mailbox(folder), hostname="localhost", auth_require_tls=False, authenticator=sign_in)

    loop = asyncio.get_running_loop()
    servers = {
        "starttls": await loop.create_server(with_starttls, "127.0.0.1", 0),
        "smtps": await loop.create_server(without_starttls, "127.0.0.1", 0, ssl=tls),
        "plain": await loop.create_server(without_starttls, "127.0.0.1", 0),
    }
    print(json.dumps({name: server.sockets[0].getsockname()[1] for name, server in servers.items()}))
    web = web_server(folder, secret)
    print(f"READY:{web.server_port}", flush=True)
    await asyncio.to_thread(web.serve_forever)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds mail.pem, the mail servers' key and certificate")
    parser.add_argument("secret", help="the webhooks' secret, and the password of the account `decigate`")
    arguments = parser.parse_args()
    asyncio.run(serve(arguments.folder, arguments.secret))


if __name__ == "__main__":
    main()
