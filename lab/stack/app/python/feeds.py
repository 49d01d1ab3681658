"""An internal client that copies the catalog for partners: one at a time, or with SIGUSR1 all at once."""

from common import env  # isort: split

import logging
import signal
import threading
import time

import requests

PARTNERS = 12


def copy(pause: float) -> None:
    while True:
        try:
            key = {"X-Api-Key": env["INTERNAL_API_KEY"]}
            requests.get(f"{env['CATALOG_URL']}/feed", headers=key, timeout=30).raise_for_status()
            logging.info("feed copied")
        except requests.RequestException as error:
            logging.warning("feed not copied: %s", error)
        time.sleep(pause)


def copy_all(*_: object) -> None:
    for _partner in range(PARTNERS):
        threading.Thread(target=copy, args=(0.1,), daemon=True).start()


signal.signal(signal.SIGUSR1, copy_all)
copy(10)
