"""A scoring service as a model."""

import ipaddress
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import batched
from time import monotonic, sleep
from typing import Any

import httpx
import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json, to_json

from ..arrays import Floats
from ..errors import ServiceError, SettingError, is_number, require_count
from .frames import with_exact_integers

_WORTH_A_RETRY = (408, 429, 500, 502, 503, 504)
_FAULT_OF_A_ROW = (400, 413, 422)
_FIRST_WAIT = 0.25  # seconds before the first retry. It doubles each time
_LONGEST_WAIT = 30.0
_MOST_RETRIES = 10
_REPLY_BYTES_A_ROW = 65_536


class _Score(BaseModel):
    model_config = ConfigDict(strict=True)
    id: int
    score: float | None


class _Reply(BaseModel):
    scores: list[_Score]


class _Passing(Exception):
    """A failure that may be over by the next try."""

    def __init__(self, cause: str, *, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.wait = wait


class Remote:
    """A model that a service scores over HTTP. Give it to `Problem` as any other.

    It posts `{"rows": [{"id": 0, "values": {"income": 35, ...}}, ...]}`, and expects
    `{"scores": [{"id": 0, "score": 0.31}, ...]}` in any order. For a service of another form,
    subclass it and change `request` and `scores`.

    Args:
        url: Where to post.
        columns: The columns that the service takes. No other is sent.
        token_env: The name of an environment variable that holds a bearer token. It is read for
            each request, and is never kept, logged or saved.
        batch_rows: The most rows in one request.
        timeout: The seconds that a reply may take.
        retries: How often to try again after a timeout, a lost connection or a busy service.

    Example:
        >>> vendor = rc.Remote("https://scores.example.com/v1", columns=["income", "debt"])
        >>> vendor.request(denied[["income", "debt"]].head(1))
        {'rows': [{'id': 0, 'values': {'income': 35, 'debt': 5}}]}
    """

    def __init__(
        self,
        url: str,
        *,
        columns: Sequence[str],
        token_env: str | None = None,
        batch_rows: int = 1_000,
        timeout: float = 30.0,
        retries: int = 2,
    ) -> None:
        self._url = _checked_url(url, has_token=token_env is not None)
        names = list(map(str, columns)) if pd.api.types.is_list_like(columns) else []
        if not names or len(set(names)) < len(names):
            raise SettingError("columns must list the columns that the service takes, each once.")
        # The value is not quoted, since the usual mistake is to give the token itself.
        if not (token_env is None or (isinstance(token_env, str) and token_env.isidentifier())):
            raise SettingError("token_env must be the name of an environment variable.")
        if not (is_number(timeout) and 0 < timeout < np.inf):
            raise SettingError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        if require_count("retries", retries, 0) > _MOST_RETRIES:
            raise SettingError(f"retries must be at most {_MOST_RETRIES}, not {retries}.")
        self.feature_names_in_ = names
        self.token_env = token_env
        self.batch_rows = require_count("batch_rows", batch_rows)
        self.timeout = float(timeout)
        self.retries = retries

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._address!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens its own connections."""
        return {name: value for name, value in vars(self).items() if name != "_client"}

    def __call__(self, rows: Any) -> Floats:
        """Return the service's score of each row, or NaN where it gives none."""
        frame = rows if isinstance(rows, pd.DataFrame) else _in_pandas(rows, self.feature_names_in_)
        frame = frame.rename(columns=str)[self.feature_names_in_]
        scores = np.empty(len(frame))
        for batch in map(list, batched(range(len(frame)), self.batch_rows, strict=False)):
            scores[batch] = self._scored(frame.iloc[batch])
        return scores

    def request(self, rows: pd.DataFrame) -> Any:
        """Return what to post for one batch, as lists and dicts. A missing cell is None."""
        lines = rows.astype(object).where(rows.notna(), None).to_dict("records")
        values = ({name: _as_sent(cell) for name, cell in line.items()} for line in lines)
        return {"rows": [{"id": place, "values": own} for place, own in enumerate(values)]}

    def scores(self, reply: Any, count: int) -> Sequence[float | None]:
        """Return the scores in a reply's JSON, in the order of the `count` rows that were sent."""
        try:
            given = _Reply.model_validate(reply).scores
        except ValidationError:  # its text would quote the reply
            form = '{"scores": [{"id": 0, "score": 0.5}, ...]}'
            raise self._error(f"did not reply in the form {form}") from None
        by_id = {item.id: item.score for item in given}
        if len(given) == count and by_id.keys() != set(range(count)):
            raise self._error("replied with other ids than it was sent")
        return [item.score for item in sorted(given, key=lambda item: item.id)]

    def _scored(self, rows: pd.DataFrame) -> Floats:
        body = to_json(self.request(rows), inf_nan_mode="null")
        content = self._post_with_retries(body, most_bytes=_REPLY_BYTES_A_ROW * (len(rows) + 1))
        try:
            reply = from_json(content)
        except ValueError:
            raise self._error("did not reply with JSON") from None
        try:
            scores = np.array(self.scores(reply, len(rows)), float)
        except (LookupError, TypeError, ValueError) as error:  # from a subclass
            cause = f"gave a reply on which scores() raised {type(error).__name__}"
            raise self._error(cause) from None
        if scores.shape != (len(rows),):
            raise self._error(f"gave {scores.size:,} scores for {len(rows):,} rows")
        return scores

    def _post_with_retries(self, body: bytes, *, most_bytes: int) -> bytes:
        tries = 0
        while True:
            try:
                return self._post(body, most_bytes=most_bytes)
            except _Passing as failure:
                wait = max(failure.wait, min(_FIRST_WAIT * 2**tries, _LONGEST_WAIT))
                tries += 1
                if tries > self.retries or wait > _LONGEST_WAIT:
                    raise self._error(f"{failure}, on try {tries}") from None
                sleep(wait)

    def _post(self, body: bytes, *, most_bytes: int) -> bytes:
        """Make one try. No message quotes the reply, which may echo a row or the token."""
        too_slow = _Passing(f"did not answer in {self.timeout:g} s")
        deadline = monotonic() + self.timeout
        content = bytearray()
        try:
            with self._client.stream(
                "POST", self._url, content=body, headers=self._headers(), timeout=self.timeout
            ) as reply:
                self._check_status(reply)
                # httpx's timeout is for each read, so a reply that trickles would never end.
                for part in reply.iter_bytes():
                    content += part
                    if monotonic() > deadline:
                        raise too_slow
                    if len(content) > most_bytes:
                        raise self._error(f"replied with over {most_bytes:,} bytes")
        except httpx.TimeoutException:
            raise too_slow from None
        except httpx.ConnectError as error:
            raise _Passing(f"could not be reached ({error})") from None
        except httpx.RequestError as error:
            raise _Passing(f"broke off ({type(error).__name__})") from None
        return bytes(content)

    def _check_status(self, reply: httpx.Response) -> None:
        status = reply.status_code
        answer = f"answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if status in _FAULT_OF_A_ROW:
            # No ServiceError, so that the batch is halved until the rows at fault are found.
            raise ValueError(f"{self._address} {answer}.")
        if status in _WORTH_A_RETRY:
            asked = reply.headers.get("Retry-After", "")
            raise _Passing(answer, wait=float(asked) if asked.isdecimal() else 0.0)
        if status in (401, 403):
            mend = "Check the token" if self.token_env else "If it needs a token, give token_env"
            raise self._error(f"{answer}. {mend}")
        if reply.is_redirect:
            raise self._error(f"{answer}. Rows follow no redirect, so give the final address")
        if not reply.is_success:
            raise self._error(answer)

    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if self.token_env is None:
            return headers
        token = os.environ.get(self.token_env, "").strip()
        if not token:
            raise self._error("needs a token, and the variable that token_env names is not set")
        if not (token.isascii() and token.isprintable()):  # httpx's own error would quote it
            raise self._error("cannot be sent the token, which has a character that no header may")
        return headers | {"Authorization": f"Bearer {token}"}

    @cached_property
    def _client(self) -> httpx.Client:
        # A proxy from the environment is no way to this machine.
        return httpx.Client(trust_env=not _is_this_machine(self._url))

    @property
    def _address(self) -> str:
        """The URL without its query, which may hold a key."""
        return str(self._url.copy_with(query=None, fragment=None))

    def _error(self, cause: str) -> ServiceError:
        return ServiceError(f"The scoring service at {self._address} {cause}.")


def _checked_url(text: Any, *, has_token: bool) -> httpx.URL:
    url = httpx.URL()
    with suppress(httpx.InvalidURL, TypeError):
        url = httpx.URL(text)
    if url.scheme not in ("http", "https") or not url.host:
        raise SettingError("url must be a whole address that starts with https:// or http://.")
    if url.userinfo:
        raise SettingError("url must hold no password. Put a token in the environment: token_env.")
    if has_token and url.scheme == "http" and not _is_this_machine(url):
        raise SettingError("A token is sent only over https, or to this machine.")
    return url


def _is_this_machine(url: httpx.URL) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(url.host).is_loopback
    return url.host == "localhost"


def _in_pandas(rows: Any, names: list[str]) -> pd.DataFrame:
    """Take polars' table or a matrix, as a model gets where the data was one."""
    if hasattr(rows, "to_pandas"):
        return with_exact_integers(rows)
    return pd.DataFrame(rows, columns=names)


def _as_sent(cell: Any) -> Any:
    """A gap turns a column of counts into floats, and a service that takes 2 may refuse 2.0."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53
    return int(cell) if is_whole else cell
