"""The ledger: one table that is the cache, the resume point, the budget and the audit trail."""

import contextlib
import hashlib
import json
import secrets
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from burnish.models.database import Database, accounts, addresses, calls
from burnish.models.spend import UNLIMITED, Spend, Spent
from burnish.runtime.client.endpoint import Address
from burnish.runtime.client.room import FIRST_CAP
from burnish.runtime.errors import BudgetExhausted, InputError
from burnish.runtime.messages import Message, Reply, Request, Usage, turn

_FIND = "SELECT reply FROM burnish_calls WHERE key = :key"
_CLAIM = (
    "INSERT INTO burnish_calls (key, account, model, request, tokens, usd, owner)"
    " VALUES (:key, :account, :model, :request, :tokens, :usd, :owner) ON CONFLICT DO NOTHING"
)
_RESERVE = (
    "UPDATE burnish_accounts SET calls = calls + 1, tokens = tokens + :tokens, usd = usd + :usd WHERE name = :account"
    " AND calls + 1 <= :most_calls AND tokens + :tokens <= :most_tokens AND usd + :usd <= :most_usd"
)
_RECORD = "UPDATE burnish_calls SET reply = :reply, tokens = :tokens, usd = :usd, owner = NULL WHERE key = :key"
_FORGET = "DELETE FROM burnish_calls WHERE key = :key"
_ADJUST = (
    "UPDATE burnish_accounts SET calls = calls + :calls, tokens = tokens + :tokens, usd = usd + :usd,"
    " estimated = estimated + :estimated, unpriced = unpriced + :unpriced WHERE name = :account"
)
_FINAL_TOTAL = (
    "SELECT calls, tokens, usd FROM burnish_accounts WHERE name = :account"
    " AND NOT EXISTS (SELECT 1 FROM burnish_calls WHERE owner IS NOT NULL AND account = :account)"
)
_SETTLED = (
    "SELECT total.calls - held.calls, total.tokens - held.tokens, total.usd - held.usd, estimated, unpriced"
    " FROM burnish_accounts AS total, (SELECT COUNT(*) AS calls, COALESCE(SUM(tokens), 0) AS tokens,"
    " COALESCE(SUM(usd), 0) AS usd FROM burnish_calls WHERE owner IS NOT NULL AND account = :account) AS held"
    " WHERE name = :account"
)
_STORE = (
    "INSERT INTO burnish_calls (key, account, model, request, reply, tokens, usd)"
    " VALUES (:key, :account, :model, :request, :reply, 0, 0) ON CONFLICT DO NOTHING"
)
_SET_ASIDE = "UPDATE burnish_calls SET key = :aside WHERE key = :key AND reply = :reply"
_NOTED = "SELECT address FROM burnish_addresses WHERE model = :model"
_NOTE = (
    "INSERT INTO burnish_addresses (model, address) VALUES (:model, :address)"
    " ON CONFLICT (model) DO UPDATE SET address = excluded.address"
)
_ALWAYS_KEYED = ("messages", "max_tokens", "temperature", "sample", "schema")
# Workers retrace one search, and these libraries decide its path.
_LIBRARIES = ("burnish", "dspy", "optuna", "numpy", "scipy", "pydantic")


def _model_key(model: str) -> dict[str, str]:
    return {"model": hashlib.sha256(model.encode()).hexdigest()}


def _read_address(stored: dict[str, Any]) -> Address | None:
    """An address as noted. Format 1 has other names, and no address for a provider's own API."""
    if not stored or stored.pop("own_api", False):
        return None
    if (quirks := stored.pop("adapted", None)) is not None:
        del stored["chat_suffix"]
        stored["quirks"] = {"schema_rules": "openai" if quirks.pop("closes_schemas", False) else ""} | quirks
    return Address(**stored)


def stored_address(path: Path, model: str) -> Address | None:
    """How a run reached a model, read without writing to its ledger. Older ledgers do not say."""
    try:
        with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            row = database.execute(_NOTED, _model_key(model)).fetchone()
    except sqlite3.Error:
        return None
    return _read_address(json.loads(row[0])) if row else None


def describe_call(model: str, request: Request) -> tuple[str, str]:
    """A call's key, and its request as stored. A later field counts only when set, so that stored keys stay valid."""
    described = {name: getattr(request, name) for name in _ALWAYS_KEYED}
    if any("tool_calls" in message for message in request.messages):
        described["messages"] = _without_random_parts(request.messages)
    text = json.dumps(described | {name: value for name in ("tools", "options") if (value := getattr(request, name))})
    return hashlib.sha256(f"{model}\n{text}".encode()).hexdigest(), text


def _without_random_parts(messages: list[Message]) -> list[Any]:
    """Calls are numbered in place of their ids, and lose their signatures, so that equal conversations share a key."""
    numbers, plain = dict[Any, str](), []
    for index, message in enumerate(messages):
        item = {name: value for name, value in message.items() if name not in ("thinking_blocks", "reasoning_details")}
        if made := message.get("tool_calls"):
            numbers |= {call.get("id"): f"{index}.{number}" for number, call in enumerate(made)}
            item["tool_calls"] = [{"id": numbers[call.get("id")], "function": call.get("function")} for call in made]
        if "tool_call_id" in message:
            item["tool_call_id"] = numbers.get(message["tool_call_id"], message["tool_call_id"])
        plain.append(item)
    return plain


def shares_key(request: Request) -> bool:
    """A text request with no cap has the key of one capped at FIRST_CAP, unless that cap would cut its reply."""
    return request.max_tokens is None and not (request.tools or request.options)


def find_reply(find: Callable[[str], Reply | None], model: str, request: Request) -> Reply | None:
    """A request's stored reply, by a function that finds that of a key."""
    first = shares_key(request) and find(describe_call(model, replace(request, max_tokens=FIRST_CAP))[0])
    return first if first and not first.cut_off else find(describe_call(model, request)[0])


def stored_reply(reply: Reply) -> str:
    return json.dumps(vars(reply) | {"usage": vars(reply.usage)})


def read_reply(stored: str) -> Reply:
    """A stored reply. Ledgers of format 1 have its text and its costs side by side."""
    data = json.loads(stored)
    if "text" not in data:
        return Reply(**data | {"usage": Usage(**data["usage"])})
    read, written, thinking = (data.get(f"{kind}_tokens", 0) for kind in ("input", "output", "thinking"))
    usage = Usage(
        int(read + written > 0), read, written, thinking=thinking, usd=data["usd"], estimated=data["estimated"]
    )
    stop: Any = "length" if data["cut_off"] else "stop"
    return Reply(turn("assistant", data["text"]), stop, usage, "", data["problem"], data.get("cause", ""))


def cost_of(reply: Reply) -> Spend:
    """What a reply was billed. A request that was turned away unread costs nothing."""
    return Spend(int(reply.usage.tokens > 0), reply.usage.tokens, reply.usage.usd or 0.0)


def is_unpriced(reply: Reply) -> bool:
    return reply.usage.usd is None and reply.usage.tokens > 0


def over_budget(currency: str, cap: Spend) -> BudgetExhausted:
    return BudgetExhausted(
        f"The next call could pass budget.{currency} ({getattr(cap, currency):,.12g}). "
        "Raise it in the task file and run the same command again; finished calls are kept."
    )


class Ledger:
    """Replies by model and request, and the spend of one account against its cap.

    `location` is a SQLite file, a PostgreSQL URL, or None for memory.
    `used` is what this process's distinct calls would cost on an empty ledger: unlike the spend, it is
    the same on a resumed run, so decisions may depend on it. So is `dearest`, the largest worst case among them.
    `paid` is what this process has asked anew.
    """

    remembers = True

    def __init__(self, location: Path | str | None = None, *, cap: Spend = UNLIMITED, account: str = "run") -> None:
        self.database = Database(location)
        self.cap, self._held, self.used, self.paid = cap, Spend(), Spend(), Spend()
        self.dearest = Spend()
        self.stopping = threading.Event()
        self.lasting = location is not None
        self.watches: dict[str, Any] = {}  # a ModelWatch for each identity
        self._account = account
        self._lock = threading.Lock()
        self._known: dict[str, Reply] = {}
        self._in_flight: dict[str, Future[Reply]] = {}
        with self.database.transaction() as connection:
            connection.execute(
                sa.text("INSERT INTO burnish_accounts (name) VALUES (:name) ON CONFLICT DO NOTHING"),
                {"name": account},
            )
        self.take_over()

    @property
    def busy(self) -> bool:
        return bool(self._in_flight)

    def keep_back(self, amount: Spend) -> None:
        """From now on, refuse calls that would leave less than `amount` of the cap."""
        self._held = amount

    def once(self, key: str, obtain: Callable[[], Reply]) -> Reply:
        """The reply for `key`. Of the threads that want it at the same time, one runs `obtain`."""
        if key in self._known:
            return self._known[key]
        mine: Future[Reply] = Future()
        with self._lock:
            if key in self._known:
                return self._known[key]
            waiting = self._in_flight.get(key)
            if waiting is None:
                self._in_flight[key] = mine
        if waiting is not None:
            return waiting.result()
        try:
            reply = obtain()
        except BaseException as error:
            with self._lock:
                del self._in_flight[key]
            mine.set_exception(error)
            raise
        with self._lock:
            if self.remembers:
                self._known[key] = reply
            self.used += cost_of(reply)
            del self._in_flight[key]
        mine.set_result(reply)
        return reply

    def expect(self, worst: Spend) -> None:
        """Note a call's worst case, whether or not it will have to be made."""
        if worst.over(self.dearest):
            with self._lock:
                self.dearest = self.dearest.most(worst)

    def find(self, key: str) -> Reply | bool:
        """The stored reply; else True if another worker is making the call, and False if nobody is."""
        with self.database.raw_transaction() as execute:
            row = execute(_FIND, {"key": key}).fetchone()
        return read_reply(row[0]) if row and row[0] else row is not None

    def reserve(self, key: str, model: str, request: str, worst: Spend) -> bool:
        """Claim a call, and charge its worst case. False means not yet: it is taken, or room may come free."""
        limit = (self.cap - self._held).least(Spend(1e18, 1e18, 1e18))
        values = {"key": key, "account": self._account, "tokens": int(worst.tokens), "usd": worst.usd}
        with self.database.raw_transaction() as execute:
            claim = values | {"model": model, "request": request if self.lasting else "", "owner": self.database.owner}
            if not execute(_CLAIM, claim).rowcount:
                return False
            most = {"most_calls": int(limit.calls), "most_tokens": int(limit.tokens), "most_usd": limit.usd}
            if execute(_RESERVE, values | most).rowcount:
                return True
            execute(_FORGET, values)
            # One statement sees one moment: a total that holds another worker's reservation is not final.
            total = execute(_FINAL_TOTAL, values).fetchone()
        if total is None:
            return False
        passed = (Spend(*total) + worst).over(limit)
        if not passed:  # another worker settled a call between the two statements
            return False
        raise over_budget(passed[0], self.cap)

    def settle(self, key: str, worst: Spend, reply: Reply, *, keep: bool = True) -> None:
        """Replace a reservation with what the reply cost, and store that unless it is not one to `keep`."""
        cost = cost_of(reply)
        with self.database.raw_transaction() as execute:
            record = {"key": key, "reply": stored_reply(reply), "tokens": cost.tokens, "usd": cost.usd}
            execute(_RECORD if keep else _FORGET, record)
            self._adjust(execute, cost - worst, estimated=reply.usage.estimated, unpriced=is_unpriced(reply))
            self.paid += cost

    def store(self, key: str, request: str, model: str, reply: Reply) -> None:
        """Store an outcome that no one call gave."""
        values = {"key": key, "account": self._account, "model": model, "request": request}
        with self.database.raw_transaction() as execute:
            execute(_STORE, values | {"reply": stored_reply(reply)})

    def set_aside(self, key: str, reply: Reply) -> None:
        """Free a key for a new reply. The stored one stays on disk, under a key that nothing asks for."""
        with self.database.raw_transaction() as execute:
            stored = execute(_FIND, {"key": key}).fetchone()
            if stored and stored[0] and read_reply(stored[0]) == reply:  # else another worker has done it
                execute(_SET_ASIDE, {"key": key, "aside": secrets.token_hex(32), "reply": stored[0]})

    def release(self, key: str, worst: Spend, *, billed: bool) -> None:
        """Give up a claim. If the server may have charged for it, its worst case stays spent."""
        with self.database.raw_transaction() as execute:
            execute(_FORGET, {"key": key})
            self._adjust(execute, Spend() if billed else worst * -1, estimated=billed)

    def take_over(self) -> None:
        """Free the claims of dead processes. Their worst case stays spent, since the bill is unknown."""
        with self.database.transaction() as connection:
            claimed = (calls.c.owner.is_not(None)) & (calls.c.account == self._account)
            owners = connection.scalars(sa.select(calls.c.owner).where(calls.c.owner.is_not(None)).distinct()).all()
            for owner in owners:
                if self.database.is_gone(connection, owner):
                    lost = connection.execute(calls.delete().where(claimed & (calls.c.owner == owner))).rowcount
                    connection.execute(calls.delete().where(calls.c.owner == owner))
                    marked = accounts.update().values(estimated=accounts.c.estimated + lost)
                    connection.execute(marked.where(accounts.c.name == self._account))

    def forget_overflows(self) -> None:
        """Drop the stored "too long" and failed outcomes, so that a server that was mended is asked anew."""
        marked = [calls.c.reply.contains(f'"problem": "{problem}"') for problem in ("overflow", "failed")]
        with self.database.transaction() as connection:
            connection.execute(calls.delete().where(sa.or_(*marked)))

    def noted(self, subject: str) -> dict[str, Any]:
        with self.database.raw_transaction() as execute:
            row = execute(_NOTED, _model_key(subject)).fetchone()
        return dict(json.loads(row[0])) if row else {}

    def note(self, subject: str, facts: dict[str, Any]) -> None:
        with self.database.raw_transaction() as execute:
            execute(_NOTE, _model_key(subject) | {"address": json.dumps(facts)})

    def address_of(self, model: str) -> Address | None:
        return _read_address(self.noted(model))

    def _adjust(self, execute: Callable[..., Any], by: Spend, *, estimated: bool, unpriced: bool = False) -> None:
        change = {"calls": int(by.calls), "tokens": int(by.tokens), "usd": by.usd, "account": self._account}
        execute(_ADJUST, change | {"estimated": int(estimated), "unpriced": int(unpriced)})

    def _totals(self, connection: sa.Connection) -> sa.Row[Any]:
        return connection.execute(sa.select(accounts).where(accounts.c.name == self._account)).one()

    def spent(self) -> Spent:
        """The account's spend across restarts and workers, without the calls in flight, so that it never falls.

        `usd` is None if any price was unknown.
        """
        with self.database.raw_transaction() as execute:
            made, tokens, usd, estimated, unpriced = execute(_SETTLED, {"account": self._account}).fetchone()
        usd = None if unpriced else round(usd, 10) + 0.0
        return {"calls": made, "tokens": int(tokens), "usd": usd, "estimated": estimated > 0}

    def room(self) -> Spend:
        """What can be spent before a call like the dearest so far would be refused."""
        with self.database.transaction() as connection:
            total = self._totals(connection)
        return self.cap - self._held - self.dearest - Spend(total.calls, total.tokens, total.usd)

    def announce(self, fingerprint: str, *, replace: bool) -> bool:
        """Record which task the account is compiling; False if it is another one and may not be replaced.

        Raises InputError if the same task is being compiled with other libraries.
        """
        ours = [f"{name}=={version(name)}" for name in _LIBRARIES]
        with self.database.transaction() as connection:
            task, *theirs = ((not replace and self._totals(connection).fingerprint) or fingerprint).split()
            if task != fingerprint:
                return False
            if differing := [library for library in theirs if library not in ours]:
                have = ", ".join(library for library in ours if library not in theirs)
                raise InputError(
                    f"This worker has other library versions than the compile ({have}), so it would search another "
                    f"way and waste the budget. Run: pip install {' '.join(differing)}"
                )
            announced = accounts.update().values(fingerprint=" ".join([fingerprint, *ours]))
            connection.execute(announced.where(accounts.c.name == self._account))
        return True

    def copy_to(self, path: Path) -> None:
        """Copy the calls that this process used into a SQLite ledger, so that a run folder stands alone."""
        copy, keys = Database(path), list(self._known)
        with self.database.transaction() as source, copy.transaction() as target:
            for start in range(0, len(keys), 500):
                rows = source.execute(sa.select(calls).where(calls.c.key.in_(keys[start : start + 500])))
                target.execute(calls.insert().prefix_with("OR REPLACE"), [dict(row) for row in rows.mappings()])
            for row in source.execute(sa.select(addresses)).mappings():
                target.execute(addresses.insert().prefix_with("OR REPLACE"), dict(row))
        copy.close()

    def close(self) -> None:
        self.database.close()
