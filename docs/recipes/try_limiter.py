"""Tries limiter.py on the nodes whose URLs follow the token in the arguments."""

import itertools
import sys

from limiter import Limiter, Refused


def generate():
    return 100


# recipe
def complete(limiter, customer):
    terms = {"tokens": {"rate": "1000/hour", "cost": 50}, "running": {"concurrency": 1}}
    try:
        with limiter.admit(client=customer, terms=terms) as outcome:
            outcome["costs"] = {"tokens": generate()}
        return 200, {}
    except Refused as refusal:
        return refusal.status, refusal.headers
# end


limiters = itertools.cycle([Limiter(url, sys.argv[1], timeout=60) for url in sys.argv[2:]])
answers = [complete(next(limiters), "acme") for _ in range(15)]
statuses = [status for status, _ in answers]
print("admitted", statuses.count(200), "refused", statuses.count(429), "Retry-After" in answers[statuses.index(429)][1])

with next(limiters).admit(client="globex", terms={"running": {"concurrency": 1}}):
    print("while one runs", [complete(next(limiters), "globex")[0] for _ in range(3)])
print("afterwards", [complete(next(limiters), "globex")[0] for _ in range(3)])

try:
    next(limiters).post("/v1/check", {"cost": -1})
except ValueError as error:
    print(error)
