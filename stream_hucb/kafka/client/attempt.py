"""Why a new client cannot connect. kafka-python's own exception says only that time ran out."""

from typing import Any

from kafka.errors import (
    KafkaTimeoutError,
    RequestTimedOutError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
)
from kafka.net.compat import KafkaNetClient

REFUSED_LOGIN = (SaslAuthenticationFailedError, UnsupportedSaslMechanismError)


class ConnectionAttempt:
    """Pass `make_network` as the client's `kafka_client`, and call `succeeded` or `failed`."""

    def __init__(self) -> None:
        self._network: Any = None
        self.cause: Exception | None = None

    def make_network(self, **settings: Any) -> Any:
        self._network = KafkaNetClient(**settings)
        connect = self._network._manager.get_connection

        def watched(*arguments: Any, **options: Any) -> Any:
            if isinstance(self.cause, REFUSED_LOGIN):
                raise self.cause  # trying a wrong password again could lock the account
            connection = connect(*arguments, **options)
            connection.init_future.add_errback(self._note)
            _hear_last_words(connection)
            return connection

        self._network._manager.get_connection = watched
        return self._network

    def succeeded(self) -> None:
        del self._network._manager.get_connection

    def failed(self) -> None:
        if self._network is not None:
            self._network.close()

    def _note(self, cause: Exception) -> None:
        # The last try is often cut short by the deadline, which says nothing.
        if not isinstance(cause, KafkaTimeoutError | RequestTimedOutError):
            self.cause = cause


def _hear_last_words(connection: Any) -> None:
    """A broker refuses a login and hangs up. The client drops bytes that arrive together with the hang-up."""
    connected = connection.connection_made

    def connection_made(transport: Any) -> None:
        receive = transport._sock_recv

        def data_before_error() -> tuple[bytes, Exception | None]:
            data, error = receive()
            return data, None if data else error

        transport._sock_recv = data_before_error
        connected(transport)

    connection.connection_made = connection_made
