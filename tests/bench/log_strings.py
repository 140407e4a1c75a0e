"""Seeded strings like those in workflow logs: ids, labels, prose, JSON bodies, stack traces and base64."""

import base64
import json
import random
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta

FIRST = """Aisha Alejandro Amelia Andrzej Anna Arjun Camille Carlos Chen Chloe Daniel Elena Emeka Emily Fatima Giulia Hannah Hiroshi
    Ingrid Isabel James Jamal Joanna Katarzyna Lars Leila Lucas Marco Maria Mateo Michael Mikko Noah Olivia Omar Priya Sarah Zoë""".split()
LAST = """Anderson Bianchi Brown Chowdhury Costa Dubois Fischer García Haddad Ivanov Jensen Johnson Kim Kowalski Lindqvist Martin Müller
    Nakamura Nguyen Novak O'Brien Okafor Patel Rossi Santos Schneider Silva Smith Taylor Virtanen Walker Wang Williams Yilmaz""".split()
CITIES = "Austin Berlin Boston Chicago Denver Dublin Helsinki Lagos Lisbon London Madrid Milan Mumbai Oslo Seattle Sydney Toronto".split()
PRODUCTS = "Slack Stripe Gmail Notion Salesforce GitHub Jira Zendesk Shopify Postgres".split()
THINGS = """account address attachment balance booking contract coupon customer delivery discount document invoice issue licence message
    order parcel password payment plan refund renewal report request review schedule shipment subscription summary ticket upload""".split()
VERBS = "approve cancel check confirm create export fetch merge parse process resend retry review send sync update validate verify".split()
STATES = "approved cancelled delayed duplicated incomplete missing overdue pending rejected resolved unchanged".split()
LABELS = "success error running completed agent function api condition router webhook user assistant application/json GET POST info".split()
OPENINGS = ["", "", "It looks like ", "As far as I can tell, ", "Unfortunately, ", "According to the notes, ", "For now, "]
ENDINGS = ["", "", " before the end of the week", " as soon as possible", " and let the team know", " if nothing else has changed"]


class Writer(random.Random):
    def name(self) -> str:
        return f"{self.choice(FIRST)} {self.choice(LAST)}"

    def email(self) -> str:
        return f"{self.choice(FIRST)}.{self.choice(LAST)}{self.randrange(100)}@{self.choice(THINGS)}.example.com".lower()

    def phone(self) -> str:
        layout = self.choice(["({}) {}-{}", "+1 {} {} {}", "{}-{}-{}"])
        return layout.format(self.choice([206, 212, 303, 415, 617]), self.randrange(200, 1000), self.randrange(1000, 10_000))

    def card(self) -> str:
        digits = [4, *self.choices(range(10), k=14)]
        digits.append(-sum(sum(divmod(digit * (2 - at % 2), 10)) for at, digit in enumerate(digits)) % 10)
        return " ".join("".join(map(str, digits[at : at + 4])) for at in range(0, 16, 4))

    def ip(self) -> str:
        return ".".join(str(self.randrange(1, 224)) for _ in range(4))

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.getrandbits(128), version=4))

    def hash(self) -> str:
        return self.randbytes(self.choice([8, 16, 20])).hex()

    def time(self) -> str:
        moment = datetime(2026, 1, 1) + timedelta(milliseconds=self.randrange(3 * 10**10))
        return moment.isoformat(timespec="milliseconds") + "Z"

    def url(self) -> str:
        return f"https://api.example.com/v1/{self.choice(THINGS)}s/{self.hash()}?page={self.randrange(50)}"

    def label(self) -> str:
        return self.choice([self.choice(LABELS)] * 3 + [f"{self.choice(VERBS).title()} {self.choice(THINGS)} {self.randrange(1, 9)}"])

    def sentence(self) -> str:
        thing, other, verb, state = self.choice(THINGS), self.choice(THINGS), self.choice(VERBS), self.choice(STATES)
        plain = [
            lambda: f"the {thing} is {state}, so we should {verb} the {other}",
            lambda: f"{thing} {self.randrange(10**5)} was {state} after {self.randrange(2, 60)} minutes",
            lambda: f"there is no need to {verb} the {thing} while the {other} is {state}",
            lambda: f"you can {verb} a {state} {thing} of ${self.randrange(10**5) / 100:.2f} from the {other} page",
            lambda: f"the next step is to {verb} each {thing} and compare it with the {other}",
            lambda: f"we could not {verb} the {thing} in {self.choice(PRODUCTS)}",
        ]
        personal = [
            lambda: f"{self.name()} asked us to {verb} the {state} {thing}",
            lambda: f"the {thing} for {self.choice(FIRST)} is {state} in {self.choice(CITIES)}",
            lambda: f"we should {verb} the {thing} and write to {self.email()}",
            lambda: f"the {thing} is {state}, so ring {self.name()} on {self.phone()}",
            lambda: f"the {thing} paid with {self.card()} is {state}",
        ]
        text = self.choice(OPENINGS) + self.choice(personal if self.random() < 0.25 else plain)() + self.choice(ENDINGS)
        return f"{text[0].upper()}{text[1:]}."

    def prose(self) -> str:
        return " ".join(self.sentence() for _ in range(self.randrange(1, 7)))

    def body(self) -> str:
        customer = {"id": self.uuid(), "name": self.name(), "email": self.email(), "city": self.choice(CITIES), "ip": self.ip()}
        items = [{"sku": f"SKU-{self.randrange(10**5)}", "price": self.randrange(10**4) / 100} for _ in range(self.randrange(1, 5))]
        return json.dumps({"status": self.choice(STATES), "created": 1767225600 + self.randrange(10**7), "customer": customer, "items": items})

    def stack(self) -> str:
        def frame() -> str:
            thing = self.choice(THINGS)
            return f"\n    at {self.choice(VERBS)}{thing.title()} (/app/src/{thing}s/index.ts:{self.randrange(900)}:{self.randrange(80)})"

        return f"Error: Failed to {self.choice(VERBS)} {self.choice(THINGS)} {self.hash()}" + "".join(frame() for _ in range(self.randrange(3, 9)))

    def base64(self) -> str:
        return base64.b64encode(self.randbytes(self.randrange(200, 1500))).decode()


def strings(seed: int, size: int) -> Iterator[str]:
    """About `size` bytes of them. Only the labels repeat, as they do in real logs."""
    writer = Writer(seed)
    shares = {"label": 36, "uuid": 10, "time": 10, "hash": 4, "url": 3, "email": 2, "name": 2, "prose": 20, "body": 7, "stack": 4, "base64": 2}
    while size > 0:
        text = getattr(writer, writer.choices(list(shares), list(shares.values()))[0])()
        size -= len(text.encode())
        yield text
