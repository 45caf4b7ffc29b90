import contextlib
import json
import logging
import urllib.error
import urllib.request


class Refused(Exception):
    """Its status and headers are those to answer the client with."""

    def __init__(self, decision):
        super().__init__(decision["reason"])
        self.status, self.headers = decision["status"], decision["headers"]


class Limiter:
    def __init__(self, url, token, timeout=3):
        self.url, self.token, self.timeout = url, token, timeout

    def post(self, path, body):
        """Returns None if the limiter is out of reach. A wrong call raises ValueError."""
        headers = {"Authorization": "Bearer " + self.token, "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request, timeout=self.timeout) as response:
                return json.load(response)
        except OSError as error:
            if isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code != 410:
                raise ValueError(json.load(error)["error"]) from None
            logging.warning("rate limiter: %s: %s", path, error)
            return None

    @contextlib.contextmanager
    def admit(self, **check):
        """Yields a dict, in which the block may put the request's status, cost or costs."""
        decision, outcome = self.post("/v1/check", check), {}
        if decision and not decision["allowed"]:
            raise Refused(decision)
        try:
            yield outcome
        finally:
            if decision:
                self.post("/v1/finish", {"receipt": decision["receipt"], **outcome})
