"""Runs Label Studio. A script for the server's own environment, which doesn't have lfstudio.

python server_launcher.py LOCK_FILE PID_FILE [Label Studio's arguments]
"""

import os
import sys
from pathlib import Path

from filelock import FileLock

_OUTBOUND_EVENTS = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname"}
_LOCK_TIMEOUT_SECONDS = 10  # other commands hold the lock briefly, to probe it


def _block_outbound(event: str, _arguments: object) -> None:
    """The server pings Redis and fetches tips from GitHub, and no setting disables either."""
    if event in _OUTBOUND_EVENTS:
        raise ConnectionRefusedError("outbound connections are disabled")


def main() -> None:
    lock_file, pid_file = sys.argv[1:3]
    del sys.argv[1:3]
    with FileLock(lock_file, timeout=_LOCK_TIMEOUT_SECONDS):
        Path(pid_file).write_text(str(os.getpid()))
        sys.addaudithook(_block_outbound)
        from label_studio import server

        # By default the server silently moves to another port when its own is in use.
        server._get_free_port = lambda port, debug: port
        server.main()


if __name__ == "__main__":
    main()
