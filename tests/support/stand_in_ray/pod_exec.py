"""The kubelet's side of an exec, over WebSocket. It really runs the collection's Python scripts, and nothing else."""

import base64
import hashlib
import json
import struct
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from ansible_collections.rayops.k8s.plugins.module_utils._diagnose.ray_log_folder import _SCRIPT as LOG_FOLDER_SCRIPT

IMAGE = Path(__file__).with_name("image")
_ACCEPT_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455
_STDIN, _STDOUT, _STDERR, _STATUS = range(4)
_CLOSE = 8


def serve_exec(request, environment):
    """`request` is the handler of the API server's GET."""
    query = parse_qs(urlsplit(request.path).query, keep_blank_values=True)
    accept = hashlib.sha1(request.headers["Sec-WebSocket-Key"].encode() + _ACCEPT_SALT).digest()
    request.send_response(101)
    request.send_header("Connection", "Upgrade")
    request.send_header("Upgrade", "websocket")
    request.send_header("Sec-WebSocket-Accept", base64.b64encode(accept).decode())
    request.send_header("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
    request.end_headers()

    command = query["command"]
    # Ray's log folder would be this machine's.
    if command[:2] == ["sh", "-c"] and 'exec "$python"' in command[2] and not command[3].endswith(LOG_FOLDER_SCRIPT):
        code, stdout, stderr = _run(command, environment, request.rfile if "input" in query else None)
    else:
        code, stdout, stderr = 127, b"", b"The stand-in's image has only Python."
    outcome = {"status": "Failure", "message": f"exit code {code}"} if code else {"status": "Success"}
    for channel, data in ((_STDOUT, stdout), (_STDERR, stderr), (_STATUS, json.dumps(outcome).encode())):
        for start in range(0, len(data), 2**15):
            payload = bytes([channel]) + data[start : start + 2**15]
            size = bytes([len(payload)]) if len(payload) < 126 else struct.pack("!BH", 126, len(payload))
            request.wfile.write(b"\x82" + size + payload)


def _run(command, environment, frames):
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        image = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "PYTHONPATH": str(IMAGE), "HOME": home}
        stdin = subprocess.PIPE if frames else subprocess.DEVNULL
        process = subprocess.Popen(
            command, stdin=stdin, stdout=stdout, stderr=stderr, cwd=home, env=image | environment
        )
        if frames:
            threading.Thread(target=_feed, args=(frames, process.stdin), daemon=True).start()
        try:
            process.wait(timeout=300)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return process.returncode, stdout.read(), stderr.read()


def _feed(frames, stdin):
    """As under a real kubelet, standard input ends only with the connection."""
    with suppress(OSError, ValueError, struct.error), stdin:
        while True:
            first, size = struct.unpack("!BB", frames.read(2))
            size &= 127
            if size >= 126:
                size = int.from_bytes(frames.read(2 if size == 126 else 8))
            mask = (frames.read(4) * (size // 4 + 1))[:size]
            payload = (int.from_bytes(frames.read(size)) ^ int.from_bytes(mask)).to_bytes(size)
            if first & 15 == _CLOSE:
                return
            if payload[:1] == bytes([_STDIN]):
                stdin.write(payload[1:])
                stdin.flush()
