"""The ledger's tables, and its connection to SQLite or PostgreSQL."""

import contextlib
import functools
import re
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from burnish.config.extras import missing_extra
from burnish.runtime import formats
from burnish.runtime.errors import InputError, Paused

_SETUP_LOCK = 0x6275726E  # PostgreSQL advisory lock; an owner's number is always larger

metadata = sa.MetaData()
versions = sa.Table("burnish_format", metadata, sa.Column("version", sa.Integer, primary_key=True))
# A call with no reply is in flight: `owner` has reserved its worst case, `tokens` and `usd`.
calls = sa.Table(
    "burnish_calls",
    metadata,
    sa.Column("key", sa.String(64), primary_key=True),
    sa.Column("account", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("request", sa.Text, nullable=False),
    sa.Column("reply", sa.Text),
    sa.Column("tokens", sa.BigInteger, nullable=False),
    sa.Column("usd", sa.Double, nullable=False),
    sa.Column("owner", sa.BigInteger),
    sa.Index(
        "burnish_calls_in_flight",
        "owner",
        sqlite_where=sa.text("owner IS NOT NULL"),
        postgresql_where=sa.text("owner IS NOT NULL"),
    ),
)
# Totals include the reservations in flight, so that one conditional update enforces a cap.
accounts = sa.Table(
    "burnish_accounts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("calls", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("tokens", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("usd", sa.Double, nullable=False, server_default="0"),
    sa.Column("estimated", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("unpriced", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("fingerprint", sa.Text),
)
# Notes as JSON, by the hash of their subject: each model's Address, for exports, and the names that its server gives.
addresses = sa.Table(
    "burnish_addresses",
    metadata,
    sa.Column("model", sa.String(64), primary_key=True),
    sa.Column("address", sa.Text, nullable=False),
)


def postgres_url(storage: str) -> sa.URL:
    """`storage` with the driver that we install."""
    try:
        url = sa.make_url(storage)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError("--storage takes postgresql://user@host/database. Leave it out to use SQLite.")
    if "@" in (url.host or "") + (url.database or ""):  # the rest of a password, which an error would show
        raise InputError("--storage has a second @. In a password, write it as %40, or use PGPASSWORD.")
    return url.set(drivername="postgresql+psycopg")


@functools.cache
def _for_psycopg(statement: str) -> str:
    return re.sub(r":(\w+)", r"%(\1)s", statement)


class Database:
    """One connection, shared by all threads of a process. `location` is a file, a PostgreSQL URL, or memory."""

    def __init__(self, location: Path | str | None) -> None:
        self.shared = isinstance(location, str)
        self.owner = (1 << 40) + secrets.randbits(60)
        self._lock = threading.RLock()
        self._failure: str | None = None
        if isinstance(location, str):
            url = postgres_url(location)
            self.name, options = url.set(query={}).render_as_string(), {"connect_timeout": 10}
        else:
            url = sa.URL.create("sqlite", database=str(location) if location else None)
            self.name, options = str(location or "the ledger"), {"check_same_thread": False, "timeout": 30}
        try:
            engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options, hide_parameters=True)
            self._connection = engine.connect()
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        except sa.exc.DBAPIError as error:
            raise InputError(f"Cannot open {self.name}: {str(error.orig).splitlines()[0]}") from None
        self._driver: Any = self._connection.connection.driver_connection
        self._errors: Any = engine.dialect.loaded_dbapi
        try:
            self._set_up()
        except BaseException:
            self.close()
            raise

    def _set_up(self) -> None:
        with self.exclusive(), self.transaction() as connection:
            if self.shared:
                # The lock lasts as long as the connection, and keepalives end that soon after a machine is lost.
                connection.execute(sa.text("SELECT pg_advisory_lock(:owner)"), {"owner": self.owner})
                connection.exec_driver_sql(
                    "SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4"
                )
            else:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
            for table in metadata.sorted_tables:
                table.create(connection, checkfirst=True)
            version = connection.scalar(sa.select(versions))
            if version is None:
                connection.execute(versions.insert().values(version=formats.LEDGER))
            elif version < formats.LEDGER:  # its replies stay as they are, and are upgraded as they are read
                connection.execute(versions.update().values(version=formats.LEDGER))
            elif version > formats.LEDGER:
                raise InputError(
                    f"{self.name} has format {version}; this burnish reads {formats.LEDGER}. Upgrade burnish."
                )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self._guarded(), self._connection.begin():
            yield self._connection

    @contextlib.contextmanager
    def raw_transaction(self) -> Iterator[Callable[[str, Mapping[str, Any]], Any]]:
        """A transaction straight on the driver, for what runs at every model call. It yields `execute`."""
        with self._guarded():
            try:
                yield self._execute
                self._driver.commit()
            except BaseException:
                with contextlib.suppress(self._errors.Error):
                    self._driver.rollback()
                raise

    def _execute(self, statement: str, values: Mapping[str, Any]) -> Any:
        return self._driver.execute(_for_psycopg(statement) if self.shared else statement, values)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """After a full disk or a lost connection, all later use fails too: a claim may be left that never ends."""
        with self._lock:
            if self._failure:
                raise Paused(self._failure)
            try:
                yield
            except (sa.exc.DatabaseError, self._errors.DatabaseError) as wrapped:
                error = getattr(wrapped, "orig", wrapped)
                cause = str(error).splitlines()[0]
                if isinstance(error, self._errors.OperationalError):
                    cure = "Mend that" if self.shared else "If the disk is full, free some space"
                    self._failure = f"Cannot use {self.name}: {cause}. {cure}, and run the same command again."
                    raise Paused(self._failure) from None
                cure = "Check the user's rights" if self.shared else "Restore it, or choose another folder"
                raise InputError(f"{self.name} cannot serve as a ledger: {cause}. {cure}.") from None

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep every other worker out of its own `exclusive` block, as creating tables needs."""
        if not self.shared:
            yield
            return
        with self.transaction() as connection:
            connection.execute(sa.text("SELECT pg_advisory_lock(:lock)"), {"lock": _SETUP_LOCK})
        try:
            yield
        finally:
            with self.transaction() as connection:
                connection.execute(sa.text("SELECT pg_advisory_unlock(:lock)"), {"lock": _SETUP_LOCK})

    def is_gone(self, connection: sa.Connection, owner: int) -> bool:
        """Whether the process that reserved a call has died. A SQLite ledger has one writer at a time."""
        if owner == self.owner or not self.shared:
            return owner != self.owner
        return bool(connection.scalar(sa.text("SELECT pg_try_advisory_xact_lock(:owner)"), {"owner": owner}))

    def close(self) -> None:
        with self._lock:
            self._failure = self._failure or f"{self.name} is closed."
            self._connection.close()
