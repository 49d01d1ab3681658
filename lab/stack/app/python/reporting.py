"""An internal tool with no instrumentation. It leaks a connection whenever a report fails."""

import logging
import os
import time

import psycopg2

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
login = {"host": os.environ["DB_HOST"], "user": os.environ["DB_USER"], "password": os.environ["DB_PASSWORD"]}
connections = []
while True:
    try:
        connections.append(psycopg2.connect(dbname="shop", application_name="reporting", **login))
        cursor = connections[-1].cursor()
        cursor.execute("SELECT query FROM reports")
        cursor.execute(cursor.fetchone()[0])
        connections.pop().close()
        logging.info("report refreshed")
        time.sleep(10)
    except psycopg2.Error as error:
        logging.warning("report failed, retrying: %s", str(error).splitlines()[0])
        time.sleep(0.4)
