"""An ssh server on loopback that lets one key run commands as the test's own user. sshd would need root."""

import asyncio
import os
import sys
import threading
from contextlib import contextmanager

import asyncssh


async def _run(session):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    environment = {"PATH": os.environ["PATH"], "HOME": session.get_extra_info("home")}
    child = await asyncio.create_subprocess_shell(session.command, env=environment, cwd=environment["HOME"], **pipes)

    async def feed():
        # Ansible leaves the input open unless it sends a file.
        child.stdin.write(await session.stdin.read())
        child.stdin.close()

    feeding = asyncio.create_task(feed())
    output, errors = await asyncio.gather(child.stdout.read(), child.stderr.read())
    feeding.cancel()
    session.stdout.write(output)
    session.stderr.write(errors)
    session.exit(await child.wait())


@contextmanager
def ssh_host(folder):
    """Yields the variables of an inventory host whose home is `folder`. Its commands have none of our environment."""
    key, host_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    (folder / "key").touch(0o600)
    key.write_private_key(folder / "key")

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_host_keys=[host_key],
            authorized_client_keys=asyncssh.import_authorized_keys(key.export_public_key().decode()),
            acceptor=lambda connection: connection.set_extra_info(home=str(folder)),
            process_factory=_run,
            encoding=None,
        )

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{server.get_port()} {host_key.export_public_key().decode()}")
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield {
            "ansible_connection": "ssh",
            "ansible_host": "127.0.0.1",
            "ansible_port": server.get_port(),
            "ansible_ssh_private_key_file": str(folder / "key"),
            "ansible_ssh_args": f"-F /dev/null -o IdentitiesOnly=yes -o UserKnownHostsFile={folder}/known_hosts",
            "ansible_ssh_transfer_method": "piped",
            "ansible_ssh_use_tty": False,
            "ansible_remote_tmp": str(folder / "tmp"),
            "ansible_python_interpreter": sys.executable,
        }
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join(30)
        loop.close()
