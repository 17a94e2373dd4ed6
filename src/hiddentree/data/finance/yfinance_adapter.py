"""The only use of yfinance's private API: the HTTP client in ``Ticker._data``.

The public ``session`` argument cannot replace it. That client is a process-wide singleton, whose
``cache_get`` memoizes responses above the session, so a retry would receive the failed one again.
"""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Protocol

lazy import yfinance as yf

from hiddentree.errors import require_private_api

# Besides the server errors, these often succeed after a delay or with a new cookie.
_RETRYABLE_STATUS_CODES = {
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.REQUEST_TIMEOUT,
    *range(500, 600),
}
# The error codes in the body of a chart response that attribute the failure to the request.
_CLIENT_ERROR_CODES = {"Not Found", "Bad Request", "Unprocessable Entity"}


class YahooServerError(Exception):
    """A failure of Yahoo's server, which may be transient."""


class _HttpResponse(Protocol):
    """The interface shared by the responses of requests and curl_cffi."""

    status_code: int

    def json(self) -> Any: ...


def create_monitored_ticker(symbol: str, session: object) -> tuple[yf.Ticker, ChartClientProxy]:
    """Return a ticker for ``symbol``, and the proxy through which its requests pass."""
    ticker = yf.Ticker(symbol, session)
    require_private_api("yfinance", ticker, "_data")
    require_private_api("yfinance", ticker._data, "get", "cache_get")
    proxy = ChartClientProxy(ticker._data)
    ticker._data = proxy
    return ticker, proxy


class ChartClientProxy:
    """A proxy for yfinance's HTTP ``client`` that checks the status of each chart response.

    Each distinct request is sent once, and its response is cached only in this object.

    Attributes
    ----------
    request_exception : Exception or None
        The first failure of the server or the network. yfinance's repair suppresses exceptions.
    client_error_message : str
        Why Yahoo rejected the last request as invalid; empty if it did not.
    has_no_prices : bool
        Whether that rejection means that the ticker has no prices in the period.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._response_cache: dict[str, _HttpResponse] = {}
        self.request_exception: Exception | None = None
        self.client_error_message = ""
        self.has_no_prices = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def get(
        self, url: str, params: Mapping[str, object] | None = None, **options: object
    ) -> _HttpResponse:
        """Return the response to a GET request for ``url`` with ``params``, cached by both.

        Raise if this or an earlier request had a server or network failure. ``options`` are passed
        to the client.
        """
        if self.request_exception:
            raise self.request_exception
        key = f"{url} {params}"
        try:
            if key not in self._response_cache:
                self._response_cache[key] = self._client.get(url, params=params, **options)
            self._validate_response(self._response_cache[key])
        except Exception as error:
            self.request_exception = error
            raise
        return self._response_cache[key]

    cache_get = get

    def _validate_response(self, response: _HttpResponse) -> None:
        """Raise `YahooServerError` if ``response`` is a server error; record a client error."""
        status_code = response.status_code
        try:
            body = response.json()
            error = (body.get("chart") or body["finance"]).get("error") or {}
            error_code = error.get("code")
            description = error.get("description")
        except ValueError, KeyError, AttributeError:
            raise YahooServerError(f"Yahoo returned HTTP {status_code} with no chart") from None
        message = f"Yahoo returned HTTP {status_code}"
        if error:
            message += f" ({error_code}: {description})"
        is_success = status_code == HTTPStatus.OK and not error
        is_client_error = error_code in _CLIENT_ERROR_CODES
        if status_code in _RETRYABLE_STATUS_CODES or not (is_success or is_client_error):
            raise YahooServerError(message)
        self.client_error_message = "" if is_success else message
        self.has_no_prices = error_code == "Not Found" or "Data doesn't exist" in str(description)
