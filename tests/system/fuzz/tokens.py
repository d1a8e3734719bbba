"""Every kind of token, and keys: each check accepts what was issued for it, and nothing else."""

import random
import secrets
from functools import cache, partial
from unittest import mock

from sqlalchemy import create_engine

from fragline.errors import Refusal
from store.access import keys
from store.access.tokens import (
    NO_KEY,
    CallbackTokens,
    Grant,
    MediaTokens,
    SessionGrant,
    SessionTokens,
    UploadTokens,
)
from store.database import Transaction
from store.database.links import SqliteLink
from store.database.migrations import migrate
from store.runs.tasks import Lease

WORDS = [
    *(b"mt_", b"ut_", b"st_", b"cb_", b"ef_", b"\n", b"\0", b"\xff", b"9" * 15, NO_KEY.encode()),
    *(digit.encode() for digit in "\N{ARABIC-INDIC DIGIT ONE}\N{FULLWIDTH DIGIT ONE}"),
]

_NOW_MS = 1_800_000_000_000
_ID = "0192f0c1-7e55-7abc-8def-0123456789ab"
_SECRET, _OTHER_SECRET = b"this installation", b"another installation"
_KINDS = {MediaTokens: Grant, UploadTokens: Grant, SessionTokens: SessionGrant}


def _or_none(check, text):
    try:
        return check(text)
    except Refusal as refusal:
        assert refusal.status == 401  # noqa: PT017
        return None


def _key_tokens(kind, claim_type):
    tokens = kind(_SECRET)
    claims = [claim_type(_ID, "0123456789abcdef", _NOW_MS + 1), claim_type(_ID, NO_KEY, 10**15 - 1)]
    if kind is MediaTokens:
        claims.append(claims[0]._replace(scope="track1-index-clip0to5000"))
    void = [
        tokens.make(claims[0]._replace(expires_at_ms=_NOW_MS)),
        kind(_OTHER_SECRET).make(claims[0]),
        *(kind.prefix + other(_SECRET).make(claims[0])[3:] for other in _KINDS if other != kind),
    ]
    return partial(tokens.check, now_ms=_NOW_MS), {tokens.make(c): c for c in claims}, void


def _callback_tokens():
    tokens, leases = CallbackTokens(_SECRET), [Lease(_ID, 0, 1), Lease(_ID, 1 << 48, 12)]
    void = [CallbackTokens(_OTHER_SECRET).make(leases[0])]
    return tokens.check, {tokens.make(lease): lease for lease in leases}, void


def _keys():
    connection = create_engine("sqlite://").connect()
    migrate(connection)
    tx, noise = Transaction(SqliteLink(connection), _NOW_MS, {}), random.Random(0).randbytes
    # The same keys in every run, so that a finding can be replayed.
    with mock.patch.object(secrets, "token_hex", lambda count: noise(count).hex()):
        made = [keys.create_key(tx, org, None) for org in ("one", "two", "two")]
    (first, first_text), (second, second_text), (_, revoked_text) = made
    keys.revoke_key(tx, revoked_text)

    def key_id_of(text):
        key = keys.authenticate(tx, text)
        return key and key.id

    void = [revoked_text, first_text.replace(first.id, second.id)]
    return key_id_of, {first_text: first.id, second_text: second.id}, void


@cache
def _issued():
    """For each kind: its check, the genuine texts with what each stands for, and void ones."""
    return [*(_key_tokens(*each) for each in _KINDS.items()), _callback_tokens(), _keys()]


def seeds():
    return [text.encode() for _, genuine, void in _issued() for text in (*genuine, *void)]


def check(data):
    text = data.decode(errors="surrogateescape")  # as aiohttp reads a header
    for check_kind, genuine, _ in _issued():
        assert _or_none(check_kind, text) == genuine.get(text)
    return any(text in genuine for _, genuine, _ in _issued())
