import pytest

from inquest.kube.lastlines import readable, repeated, root_error

PYTHON = """Traceback (most recent call last):
  File "a.py", line 1, in f
KeyError: 'REGION'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "a.py", line 3, in f
RuntimeError: bad settings
[ERROR] Worker (pid:7) exited with code 3
gunicorn.errors.HaltServer: <HaltServer 'Worker failed to boot.' 3>"""


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (PYTHON, "KeyError: 'REGION'; then RuntimeError: bad settings"),
        ("a.BException: x\n\tat a.B(B.java:1)\nCaused by: a.CException: y\nERROR closing the pool", "a.CException: y"),
        ("Error: Cannot find module 'pg'\n    at load (a.js:1:1)\nnpm ERR! code 1", "Error: Cannot find module 'pg'"),
        ("panic: nil map\n\ngoroutine 1 [running]:\nmain.main()\n\t/app/main.go:9\nexit status 2", "panic: nil map"),
        ('{"level":"fatal","ts":1,"msg":"no config","error":"EOF"}', "fatal: no config: EOF"),
        ("\x1b[31mERROR\x1b[0m bad settings:\n  port is negative", "ERROR bad settings: port is negative"),
        ("served 20 requests, errors=0\nshutting down", ""),
    ],
)
def test_the_root_error_is_found_above_the_shutdown(log, error):
    assert root_error(readable([log])) == error


def test_a_loop_that_waits_is_told_from_work_that_gets_on():
    assert repeated([f"10:00:{n:02} db:5432 - no response" for n in range(9)]) == ["10:00:08 db:5432 - no response"]
    assert repeated([f"applied migration {n}" for n in range(9)]) == []
