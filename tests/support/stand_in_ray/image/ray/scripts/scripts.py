"""Stands in for `ray drain-node`."""

import json
import urllib.request


class drain_node:  # noqa: N801 (Ray's name)
    @staticmethod
    def main(arguments, standalone_mode):
        options = dict(zip(arguments[::2], arguments[1::2], strict=True))
        with urllib.request.urlopen(f"http://{options['--address']}/drain", json.dumps(options).encode(), 30) as answer:
            if refusal := answer.read().decode():
                raise RuntimeError(refusal)
