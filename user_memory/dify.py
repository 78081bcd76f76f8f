"""A Dify dataset as a second index of the history. The local history stays the truth."""

import copy
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import httpx2

from user_memory.core.errors import ConfigError, ProviderError
from user_memory.core.ledger import Ledger
from user_memory.core.records import Json, Message, digest
from user_memory.core.text import one_line
from user_memory.engine import Engine

_JOB = "dify"
_TIMEOUT_SECONDS = 5
_SAVE_SECONDS = 1
_ADVICE = {401: " (check DIFY_API_KEY)", 404: " (check DIFY_BASE_URL and DIFY_DATASET_ID)"}

logger = logging.getLogger(__name__)


class _RefusedError(ProviderError):
    """Dify is up, and will not take this request."""


class _TooLargeError(_RefusedError):
    pass


_REFUSALS = {400: _RefusedError, 403: _RefusedError, 413: _TooLargeError}


@lru_cache(1)  # Making a client takes longer than recording a turn.
def _client(base_url: str, dataset: str, key: str) -> httpx2.Client:
    try:
        return httpx2.Client(
            base_url=f"{base_url.rstrip('/')}/datasets/{dataset}",
            headers={"Authorization": f"Bearer {key}"},
            timeout=_TIMEOUT_SECONDS,
        )
    except (httpx2.InvalidURL, UnicodeError):
        raise ConfigError("DIFY_BASE_URL or DIFY_API_KEY is malformed. Copy it again.") from None


def _state(ledger: Ledger) -> Json:
    """Return what was sent to Dify.

    `documents` maps the number of each message up to `sent` to Dify's id, and `owed` lists the ids
    that are still to be deleted.
    """
    return {"sent": 0, "documents": {}, "owed": [], **copy.deepcopy(ledger.progress.get(_JOB, {}))}


def _save(engine: Engine, **fields: Any) -> None:
    with engine.edit(_JOB, "") as edit:
        edit.set_progress({_JOB: _state(edit.ledger) | fields})


def delete_remotely(engine: Engine, seqs: Iterable[int]) -> list[str]:
    """Delete these messages' documents. Return the ids of those that must be deleted later."""
    enabled = engine.services.settings.enable_history_search
    if not (enabled or _JOB in engine.read().progress):
        return []
    with engine.store.claim(engine.user_id, _JOB, wait=True):
        state = _state(engine.read())
        documents = state["documents"]
        if owed := [documents.pop(str(seq)) for seq in seqs if str(seq) in documents]:
            _save(engine, documents=documents, owed=state["owed"] + owed)
        if enabled:
            with suppress(ProviderError, ConfigError):
                Dify(engine).delete_owed()
    if left := list(_state(engine.read())["owed"]):
        logger.warning(
            "These documents are still in Dify, which was not reached: %s", ", ".join(left)
        )
    return left


class Dify:
    """One user's documents in the dataset."""

    def __init__(self, engine: Engine) -> None:
        store, user_id, settings = engine.store, engine.user_id, engine.services.settings
        for name in ("DIFY_API_KEY", "DIFY_DATASET_ID"):
            if not settings.look_up(name).value:
                raise ConfigError(f"ENABLE_HISTORY_SEARCH needs {name}. Set it, or turn that off.")
        self._store, self._user_id, self._key = store, user_id, str(settings.dify_api_key)
        self._engine = engine
        self._owner = digest(_JOB, user_id)  # a dataset is shared by all users
        self._client = _client(
            settings.dify_base_url, settings.dify_dataset_id, settings.dify_api_key
        )

    def _call(self, method: str, path: str, body: Json | None = None) -> Any:
        try:
            response = self._client.request(method, path, json=body)
            if method == "DELETE" and response.status_code in (204, 404):
                return None
            return response.raise_for_status().json()
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            kind = _REFUSALS.get(status, ProviderError)
            advice = _ADVICE.get(status) or self._reason(error.response)
            raise kind(f"Dify answered HTTP {status}{advice}") from None
        except (httpx2.HTTPError, ValueError) as error:
            raise ProviderError(f"Dify is not answering ({type(error).__name__})") from None

    def _reason(self, response: httpx2.Response) -> str:
        """Return the reason that Dify gave for a refusal, such as a plan's limit."""
        try:
            reason = str(response.json()["message"])
        except (ValueError, LookupError, TypeError):
            return ""
        return f": {one_line(reason.replace(self._key, '[key]'))[:300].rstrip('. ')}"

    def _name(self, message: Message) -> str:
        return f"{self._owner}-{message.seq}-{message.id[:100]}"

    def send_pending(self, seconds: float = 2) -> bool:
        """Send what Dify lacks, for about that long. If it is down, warn and return False."""
        with self._store.claim(self._user_id, _JOB, wait=False) as alone:
            try:
                if alone:
                    self.delete_owed()
                    self._send(time.monotonic() + seconds)
            except _RefusedError as error:  # what it has already can still be searched
                logger.warning("%s. Messages are sent later.", error)
            except ProviderError as error:
                logger.warning("%s. Search is local for now; messages are sent later.", error)
                return False
        return True

    def _send(self, deadline: float) -> None:
        state = _state(self._engine.read())
        documents, sent = state["documents"], state["sent"]
        saved, saved_at = sent, time.monotonic()
        try:
            for message in self._store.messages(self._user_id, sent):
                if message.visible and message.content:
                    try:
                        documents[str(message.seq)] = self._create(message)
                    except _TooLargeError:  # it must not hold up all that follow
                        logger.warning("Message %d is too large for Dify.", message.seq)
                sent = message.seq
                if time.monotonic() > deadline:
                    break
                if time.monotonic() > saved_at + _SAVE_SECONDS:
                    _save(self._engine, sent=sent, documents=dict(documents))
                    saved, saved_at = sent, time.monotonic()
        finally:
            if sent != saved:
                _save(self._engine, sent=sent, documents=documents)

    def _create(self, message: Message) -> str:
        body = {
            "name": self._name(message),
            "text": message.content,
            "indexing_technique": "high_quality",
            "process_rule": {"mode": "automatic"},
        }
        reply = self._call("POST", "/document/create-by-text", body)
        with suppress(LookupError, TypeError):
            return str(reply["document"]["id"])
        raise ProviderError("Dify's reply names no document")

    def search(self, query: str) -> list[tuple[Message, float]]:
        """Return the user's messages that Dify finds, with its scores, or none if it is down."""
        if not self.send_pending():
            return []
        retrieval = {
            "search_method": "semantic_search",
            "reranking_enable": False,
            "top_k": 100,
            "score_threshold_enabled": False,
        }
        try:
            body = {"query": query.strip()[:250], "retrieval_model": retrieval}
            records = self._call("POST", "/retrieve", body)["records"]
            scores = {
                r["segment"]["document"]["name"]: float(r["score"] or 0) for r in records[::-1]
            }
            seqs = [int(n.split("-")[1]) for n in scores if n.startswith(f"{self._owner}-")]
        except (ProviderError, AttributeError, LookupError, TypeError, ValueError) as error:
            cause = error if isinstance(error, ProviderError) else "Dify's reply is not as expected"
            logger.warning("%s. Search is local for now.", cause)
            return []
        named = ((m, self._name(m)) for m in self._store.messages_at(self._user_id, seqs))
        return [(m, min(max(scores[name], 0), 1)) for m, name in named if name in scores]

    def delete_owed(self) -> None:
        """Delete the documents of messages that were erased."""
        owed = _state(self._engine.read())["owed"]
        if owed:
            try:
                while owed:
                    self._call("DELETE", f"/documents/{owed[-1]}")
                    owed.pop()
            finally:
                _save(self._engine, owed=owed)
