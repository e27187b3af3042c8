"""Stands in for the calls by which a driver ends an actor."""

import json
import urllib.request

_gcs = {}


def init(address, log_to_driver):
    _gcs["address"] = address


def get_actor(name, namespace):
    return namespace, name


def kill(actor):
    urllib.request.urlopen(f"http://{_gcs['address']}/kill", json.dumps(actor).encode(), 30).close()


def shutdown():
    _gcs.clear()
